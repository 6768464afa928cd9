"""Gradient descent on the squared error ends where the normal equations start."""

import matplotlib.pyplot as plt
import numpy as np

import fastlr

rng = np.random.default_rng(0)
X = np.c_[np.ones(100), rng.normal(1, 1, 100)]
y = X @ [1.0, 3.0] + rng.normal(size=100)

best = fastlr.LinearRegression(fit_intercept=False).fit(X, y).coef_
w, path = np.zeros(2), []
for _ in range(200):
    path.append(w.copy())
    fastlr.gradient_descent(X, y, w, learning_rate=0.1, steps=1, kind="squared_error")
print(f"normal equations: {best.round(4)}")
print(f"gradient descent: {w.round(4)}")

biases, slopes = np.linspace(-0.5, 3, 40), np.linspace(-0.5, 4, 40)
costs = [[fastlr.loss(X, y, [b, s], kind="squared_error") for b in biases] for s in slopes]
plt.contour(biases, slopes, np.log(costs), 15, colors="lightgrey")
plt.plot(*np.transpose(path), ".-", label="gradient descent")
plt.plot(*best, "*", markersize=15, label="normal equations")
plt.gca().set(xlabel="bias", ylabel="slope", title="Contours of the squared error")
plt.legend()
plt.savefig("gradient_descent.png")
