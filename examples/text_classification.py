"""Classify raw strings, choosing C on a validation set and reporting on a test set.

With no argument it guesses which SciPy package a function's description comes from. It also takes
a file with a label, a tab and a text on each line.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import linalg, signal, stats
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastlr import LogisticRegression, Text

if len(sys.argv) > 1:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    pairs = [line.split("\t", 1) for line in lines]
else:
    pairs = [
        (package.__name__, (getattr(package, name).__doc__ or "").split("Parameters")[0][:300])
        for package in (linalg, signal, stats)
        for name in sorted(package.__all__)
    ]
labels, texts = zip(*pairs, strict=True)

train, rest, y_train, y_rest = train_test_split(texts, labels, test_size=0.4, random_state=0)
valid, test, y_valid, y_test = train_test_split(rest, y_rest, test_size=0.5, random_state=0)

Cs = np.logspace(-1, 5, 13)
models = [LogisticRegression(C=C, features=Text()).fit(train, y_train) for C in Cs]
train_losses = [log_loss(y_train, model.predict_proba(train)) for model in models]
valid_losses = [log_loss(y_valid, model.predict_proba(valid)) for model in models]
best = models[np.argmin(valid_losses)]
print(f"validation chose C = {best.C:.3g}; test accuracy {best.score(test, y_test):.0%}")

plt.semilogx(Cs, train_losses, label="training")
plt.semilogx(Cs, valid_losses, label="validation")
plt.gca().set(xlabel="C", ylabel="log loss", title="A weaker penalty helps, and then hurts")
plt.legend()
plt.savefig("text_classification.png")
