"""Least squares on 0/1 labels is pulled off course by rows that are easy to classify."""

import matplotlib.pyplot as plt
import numpy as np

from fastlr import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)
X = np.r_[rng.normal(-1, 0.5, 50), rng.normal(1, 0.5, 30), rng.normal(15, 1, 20)][:, None]
y = np.repeat([0, 1], 50)

line, curve = LinearRegression().fit(X, y), LogisticRegression().fit(X, y)
print(f"least squares is right on {np.mean((line.predict(X) > 0.5) == y):.0%} of the rows")
print(f"logistic regression is right on {curve.score(X, y):.0%}")

grid = np.linspace(-3, 18, 300)[:, None]
plt.scatter(X, y, color="black", s=10)
plt.plot(grid, line.predict(grid), label="least squares")
plt.plot(grid, curve.predict_proba(grid)[:, 1], label="logistic regression")
plt.axhline(0.5, color="grey", linestyle=":")
plt.gca().set(xlabel="x", ylabel="label", title="Far positives move the least-squares threshold")
plt.legend()
plt.savefig("regression_on_labels.png")
