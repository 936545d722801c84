"""The scikit-learn estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlsq.sklearn import LinearRegression, LocalRegressor, Ridge

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(80, 3)), RNG.normal(size=(80, 2)), RNG.uniform(1, 2, 80)


@parametrize_with_checks([LinearRegression(), Ridge(), LocalRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", [LinearRegression, Ridge])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("y", [Y, Y[:, 0]])
def test_agrees_with_scikit_learn(ours, intercept, y):
    theirs = getattr(linear_model, ours.__name__)(fit_intercept=intercept).fit(X, y, W)
    fit = ours(fit_intercept=intercept).fit(X, y, W)
    assert_allclose(fit.coef_, theirs.coef_, strict=True)
    assert_allclose(fit.intercept_, theirs.intercept_, strict=True)
    assert_allclose(fit.predict(X), theirs.predict(X), strict=True)


def test_pipelines_and_searches():
    wave = np.sin(3 * X[:, 0])
    pipeline = make_pipeline(StandardScaler(), LocalRegressor())
    search = GridSearchCV(pipeline, {"localregressor__bandwidth": [0.2, 5]}).fit(X[:, :1], wave)
    assert search.best_params_ == {"localregressor__bandwidth": 0.2}
    levels = np.arange(80)[:, None] % [3, 5]
    pipeline = make_pipeline(OneHotEncoder(), Ridge())
    search = GridSearchCV(pipeline, {"ridge__alpha": [0, 99]}).fit(levels, levels.sum(axis=1))
    assert search.best_score_ == pytest.approx(1)
