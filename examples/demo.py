"""Train softmax regression by SGD on the handwritten digits that ship with scikit-learn."""

import time

import scipy.sparse
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastlr

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(scipy.sparse.csr_array(X), y, random_state=0)
print(f"Handwritten digits: {len(y):,} rows to train on and {len(y_test):,} to test, unscaled")

for name, library in [("fastlr", fastlr), ("scikit-learn", linear_model)]:
    model = library.SGDClassifier(loss="log_loss", max_iter=20, tol=None, random_state=0)
    began = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - began
    accuracy = model.score(X_test, y_test)
    print(f"{name:>12}: test accuracy {accuracy:.3f}, time {seconds:.3f} s for 20 epochs")
