"""One-hot columns add up to the bias column, so many weights give the same function."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from fastlr import LinearRegression, one_hot

rng = np.random.default_rng(0)
colours = rng.choice(["blue", "green", "red"], 90)
X = one_hot(colours)
y = X @ [1.0, 2.0, 4.0] + rng.normal(0, 0.5, 90)

shortest = LinearRegression().fit(X, y)
print(f"3 columns beside an intercept have rank {shortest.rank_}\n")
print(shortest.summary(X, y), end="\n\n")

# From a frame, the first level is the reference, as in R. Then the weights are unique.
frame = pd.DataFrame({"colour": colours})
print(LinearRegression().fit(frame, y).summary(frame, y))

shifts = np.linspace(-3, 3, 61)
weights, biases = shortest.coef_ + shifts[:, None], shortest.intercept_ - shifts
plt.plot(shifts, np.mean((y[:, None] - X @ weights.T - biases) ** 2, axis=0), label="cost")
plt.plot(shifts, np.linalg.norm(weights, axis=1), label="length of the weights")
plt.gca().set(xlabel="added to each weight, and taken from the bias", title="The cost is flat")
plt.legend()
plt.savefig("one_hot_trap.png")
