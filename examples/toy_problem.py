"""One step of stochastic gradient descent on three rows, with every number shown."""

import matplotlib.pyplot as plt
import numpy as np

import fastlr

X = np.array([[1.0, 2.0, 1.0], [1.0, 1.0, -1.0], [1.0, -2.0, 1.0]])  # Column 0 is the bias.
y = np.array([1, 1, 0])
w = np.array([-2.0, 2.0, 1.0])


def draw_boundary(label):
    x1 = np.array([-3.0, 4.0])
    plt.plot(x1, -(w[0] + w[1] * x1) / w[2], label=label)


print(f"J = {fastlr.loss(X, y, w):.7f} at w = {w}")
for row in range(3):
    print(f"row {row + 1}'s gradient: {fastlr.gradient(X[[row]], y[[row]], w)}")
draw_boundary("before")

fastlr.sgd_step(dict(enumerate(X[1])), y[1], w, learning_rate=1.0)
print(f"J = {fastlr.loss(X, y, w):.7f} at w = {w}, after a step on row 2")
draw_boundary("after a step on row 2")

score = fastlr.sparse_dot({0: 1.0, 1: 3.0, 2: 4.0}, w)
print(f"(1, 3, 4) has probability {1 / (1 + np.exp(-score)):.7f}")

plt.scatter(X[:, 1], X[:, 2], c=y, cmap="coolwarm", zorder=3)
plt.gca().set(xlabel="x1", ylabel="x2", ylim=(-4, 4), title="The decision boundary")
plt.legend()
plt.savefig("toy_problem.png")
