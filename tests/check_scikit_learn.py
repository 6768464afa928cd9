"""Run scikit-learn's installed test_logistic.py on our classes: `make test-scikit-learn`.

Only tests that reach our `fit` count. It fails on any failure that is not a known difference; these
are listed for scikit-learn 1.9, and explained in docs/scikit-learn.md.
Further arguments go to pytest.
"""

import functools
import sys
import tempfile
from collections import Counter

import pytest
from sklearn import linear_model

import fastlr

DIFFERENCES = {
    "one solver's messages, limits or start": "max_iter zero_max_iter large_sparse_matrix "
    "check_solver_option liblinear_multiclass_raises liblinear_dual_random_state "
    "liblinear_with_large_values newton_cholesky_fallback_to_lbfgs",
    "deprecated attribute shapes": "n_iter logistic_cv multinomial_cv_iris "
    "LogisticRegressionCV_no_refit LogisticRegressionCV_on_folds "
    "LogisticRegressionCV_elasticnet_attribute_shapes scores_attribute_layout_elasticnet "
    "lr_cv_scores_differ_when_sample_weight_is_requested",
    "warnings about deprecated parameters": "penalty_deprecated l1_ratio_None_deprecated "
    "l1_ratio_non_elasticnet lr_penalty_l1ratio_incompatible lr_scoring_warns "
    "logisticregression_warns_with_n_jobs logisticregressioncv_warns_with_use_legacy_attributes",
    "private functions": "logistic_cv_multinomial_score logreg_predict_proba_multinomial",
    "coefficients are always float64": "dtype_match",
    "no sparsify": "sparsify",
    "a fold of one class is an error": "logistic_cv_folds_with_classes_missing",
    "tol limits the objective's gap": "consistency_path",
}
REASONS = {f"test_{name}": why for why, names in DIFFERENCES.items() for name in names.split()}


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
        options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
        module = ["--pyargs", "sklearn.linear_model.tests.test_logistic"]
        pytest.main(["-c", no_settings.name, *options, *module, *sys.argv[1:]], plugins=[tally])
    reasons = Counter(REASONS.get(name, f"UNEXPECTED: {name}") for name in tally.failed.elements())
    for reason, count in reasons.most_common():
        print(f"{count:3} fail: {reason}")
    passed, total = tally.passed.total(), (tally.passed + tally.failed).total()
    print(f"{passed} of the {total} tests that call our fit pass: {passed / max(total, 1):.1%}")
    return not total or not tally.failed.keys() <= REASONS.keys()


if __name__ == "__main__":
    sys.exit(main())
