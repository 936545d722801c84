"""The scikit-learn estimators."""

from unittest import mock

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlsq.sklearn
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


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_one_target_in_a_column(name, fit_intercept):
    X, y = np.random.default_rng(0).normal(size=(9, 2)), np.arange(9.0)[:, None]
    ours, theirs = (
        getattr(module, name)(fit_intercept=fit_intercept).fit(X, y)
        for module in (fastlsq.sklearn, sklearn.linear_model)
    )
    for read in lambda m: m.coef_, lambda m: m.intercept_, lambda m: m.predict(X):
        np.testing.assert_allclose(read(ours), read(theirs), strict=True)


def test_dependent_columns_need_no_change_to_the_warning_filters():
    """Changing them is not safe in threads."""
    with mock.patch("warnings.catch_warnings", side_effect=AssertionError):
        model = fastlsq.sklearn.Ridge(alpha=0)
        with mock.patch("fastlsq.sklearn.validate_data", lambda _, X, y, **options: (X, y)):
            assert model.fit(np.ones((4, 2)), np.arange(4.0)).rank_ == 0


def test_nanoseconds():
    t, y = 1_700_000_000_000_000_000 + 10 * np.arange(100)[:, None], 2.0 * np.arange(100)
    for model in fastlsq.sklearn.LinearRegression(), fastlsq.sklearn.LocalRegressor():
        np.testing.assert_allclose(model.fit(t, y).predict(t), y, atol=1e-9)
