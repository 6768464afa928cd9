"""Ridge regression on radial basis functions in a Pipeline, with error bars."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastlr import Ridge


def bumps(x):
    return np.exp(-((x - np.linspace(-6, 6, 25)) ** 2))


rng = np.random.default_rng(0)
X = np.r_[rng.uniform(-5, -1, 30), rng.uniform(2, 5, 30)][:, None]
y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 60)

pipeline = make_pipeline(FunctionTransformer(bumps), Ridge(alpha=0.05)).fit(X, y)
basis, ridge = pipeline[:-1], pipeline[-1]
posterior = ridge.summary(basis.transform(X), y)
print(f"the noise's standard deviation is about {posterior.noise_std:.1f}")

grid = np.linspace(-6, 6, 300)[:, None]
for noise, label in (True, "95% for a new y"), (False, "95% for the function"):
    low, high = posterior.predict_interval(basis.transform(grid), noise=noise).T
    plt.fill_between(grid[:, 0], low, high, alpha=0.3, label=label)
plt.plot(grid, pipeline.predict(grid))
plt.scatter(X, y, color="black", s=10)
plt.gca().set(xlabel="x", ylabel="y", title="Error bars widen where there is no data")
plt.legend()
plt.savefig("basis_functions.png")
