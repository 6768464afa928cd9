"""From raw rows to a saved model that scores one raw row; then SGD beside scikit-learn's."""

import inspect
import tempfile
import time
from pathlib import Path

import scipy.sparse
from scipy import linalg, signal, stats
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastlr

print("Which SciPy package is a function from? A row is its description, type and name's length.")
rows, packages = [], []
for package in (linalg, signal, stats):
    for name in sorted(package.__all__):
        member = getattr(package, name)
        about = (inspect.getdoc(member) or "").split("Parameters")[0][:300]
        rows.append({"about": about, "type": type(member).__name__, "letters": len(name)})
        packages.append(package.__name__)
rows, test_rows, y, y_test = train_test_split(rows, packages, random_state=0)

estimator = fastlr.LogisticRegression(C=100, features={"about": fastlr.Text()}).fit(rows, y)
features, accuracy = len(estimator.coef_names_), estimator.score(test_rows, y_test)
print(f"  {len(rows)} raw rows made {features:,} features; test accuracy {accuracy:.3f}")

with tempfile.TemporaryDirectory() as folder:
    estimator.save(path := Path(folder, "scipy.fastlr"))
    print(f"  saved in {path.stat().st_size:,} bytes, vocabulary included")
    model = fastlr.load(path)
row = {"about": "Design a digital lowpass filter.", "type": "function", "letters": 7}
print(f"  {row}\n  is from {model.predict_one(row)}, p = {model.predict_proba_one(row).max():.2f}")

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(scipy.sparse.csr_array(X), y, random_state=0)
print(f"\nSGD, a row at a time, on {len(y):,} unscaled handwritten digits:")
for name, library in [("fastlr", fastlr), ("scikit-learn", linear_model)]:
    model = library.SGDClassifier(loss="log_loss", max_iter=20, tol=None, random_state=0)
    began = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - began
    accuracy = model.score(X_test, y_test)
    print(f"{name:>14}: test accuracy {accuracy:.3f}, time {seconds:.3f} s for 20 epochs")
