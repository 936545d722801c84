"""Fit a ramp four ways and draw them. The one argument is the picture's path."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastlsq as fl
from fastlsq import plot

x = np.arange(-6, 7)
y = np.sign(x) * np.maximum(np.abs(x) - 2, 0)

figure, axes = plt.subplots(2, 2, sharex=True, sharey=True, figsize=(8, 5.5), layout="constrained")
for ax, (name, degree) in zip(
    axes.flat, {"Line": 1, "Cubic": 3, "Degree 11": 11}.items(), strict=False
):
    fit = fl.polyfit(x, y, degree)
    plot.fit(fit, x, y, ax=ax).set_title(f"{name}: R² = {fit.r2:.4f}")
plot.smooth(fl.local_regression(x, y, bandwidth=1), ax=axes[1, 1]).set_title("Local line")
for ax in axes.flat:
    ax.label_outer()
figure.savefig(sys.argv[1], dpi=100)
