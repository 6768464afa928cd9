"""`summary`, for the estimators that reach their optimum."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr.data import targets
from fastlr.estimators.base import require_aligned

if TYPE_CHECKING:
    from fastlr.inference.summary import Summary


class Summarised:
    def summary(
        self: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        errors: str = "model",
        cluster: Any = None,
    ) -> "Summary":
        """Standard errors, tests and intervals for the coefficients and the predictions.

        This raises a ValueError unless the model is the optimum of these rows, and also with an L1
        penalty or more than 4,000 coefficients.

        Parameters
        ----------
        X, y, sample_weight, offset
            What `fit` was given.
        errors : {"model", "HC0", "HC1", "HC3"}, default="model"
            "model" trusts the model's variance, and counts a weight as repeats of its row; with an
            L2 penalty it gives the Gaussian posterior. The others are robust, and take each row
            as one draw, whatever its weight. Use "HC1" with survey weights.
        cluster : array of shape (n_samples,), optional
            A group for each row. Errors then allow for any dependence within a group.

        Returns
        -------
        fastlr.inference.summary.Summary
            A printable table, with `coef`, `std_err`, `p_value`, `covariance`, `conf_int()`,
            `to_frame()`, `odds_ratios()`, `wald_test(column)`, `marginal_effects()` and `plot()`.

        Examples
        --------
        >>> from fastlr import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> table = LogisticRegression(penalty=None).fit(X, y).summary(X, y)
        >>> table.names, table.std_err.round(3), table.odds_ratios().coef.round(3)
        (['x0', 'intercept'], array([1.633, 1.155]), array([9.   , 0.333]))
        """
        from fastlr.inference import models
        from fastlr.inference.optimum import Constraints

        model = self._fitted()
        require_aligned(X, y=y, sample_weight=sample_weight, offset=offset, cluster=cluster)
        name = getattr(y, "name", None)
        names = [str(it) for it in getattr(y, "columns", [] if name in (None, "") else [name])]
        y = self._target(y, several=model.classes_ is None)
        matrix = models.matrix_of(model, X)
        rows, width = matrix.shape
        weights = targets.as_sample_weight(sample_weight, rows)
        if model.classes_ is None:
            y = targets.as_reals(y, "y", rows)
            strengths = np.resize(self._alpha(), np.size(model.intercept_))
        else:
            C, ratio = (self.C, self.l1_ratio) if hasattr(self, "C") else (self.C_, self.l1_ratio_)
            penalty = self._settings(C, self._l1_ratio(ratio)).penalty
            if penalty.l1:
                raise ValueError(
                    "summary is not available with an L1 penalty: it holds coefficients at exactly "
                    "0, so they have no Gaussian distribution. Use an L2 penalty, or none."
                )
            y = targets.codes_among(targets.as_labels(y, rows), model.classes_)
            totals = targets.class_totals(y, weights, len(model.classes_))
            weights = weights * targets.class_factors(self.class_weight, model.classes_, totals)[y]
            strengths = np.array([penalty.l2])
        upper = np.append(np.full(width, np.inf), np.inf if self.fit_intercept else 0.0)
        if model.encoding is not None:
            upper[:-1][model.encoding.is_reference] = 0.0
        limits = [Constraints(np.append(np.full(width, it), 0), -upper, upper) for it in strengths]
        offsets = None if offset is None else targets.as_reals(offset, "offset", rows)
        given = models.Rows(matrix, y, weights, offsets, names)
        return models.summarise(model, given, limits, self.tol or 0.0, errors, cluster)
