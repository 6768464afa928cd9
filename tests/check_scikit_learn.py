"""Run scikit-learn's installed test_logistic.py on our classes: `make test-scikit-learn`.

Only tests that reach our `fit` count. docs/scikit-learn.md gives the reasons why some fail.
Further arguments go to pytest.
"""

import functools
import sys
import tempfile
from collections import Counter

import pytest
from sklearn import linear_model

import fastlr

REQUIRED_SHARE = 0.8


class Tally:
    """A pytest plugin that swaps our classes in, and records each test that calls their `fit`."""

    def __init__(self):
        self.fitted = False
        self.passed, self.failed = Counter(), Counter()

    def pytest_configure(self):
        for ours in (fastlr.LogisticRegression, fastlr.LogisticRegressionCV):
            ours.fit = self.watched(ours.fit)
            setattr(linear_model, ours.__name__, ours)

    def watched(self, fit):
        @functools.wraps(fit)
        def watched_fit(*args, **kwargs):
            self.fitted = True
            return fit(*args, **kwargs)

        return watched_fit

    def pytest_runtest_logreport(self, report):
        if report.when == "setup":
            self.fitted = False
        elif report.when == "call" and self.fitted and not report.skipped:
            function = report.nodeid.partition("::")[2].partition("[")[0]
            (self.passed if report.passed else self.failed)[function] += 1


def main():
    tally = Tally()
    with tempfile.NamedTemporaryFile(suffix=".ini") as no_settings:
        options = ["-q", "--tb=no", "--disable-warnings", "-p", "no:cacheprovider"]
        module = ["--pyargs", "sklearn.linear_model.tests.test_logistic"]
        pytest.main(["-c", no_settings.name, *options, *module, *sys.argv[1:]], plugins=[tally])
    for function, count in tally.failed.most_common():
        print(f"{count:3} of {count + tally.passed[function]:3} fail: {function}")
    passed, total = tally.passed.total(), (tally.passed + tally.failed).total()
    print(f"{passed} of the {total} tests that call our fit pass: {passed / max(total, 1):.1%}")
    return not total or passed < REQUIRED_SHARE * total


if __name__ == "__main__":
    sys.exit(main())
