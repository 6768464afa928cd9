"""`summary`, for the estimators that reach their optimum."""

from typing import TYPE_CHECKING, Any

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
        from fastlr.inference.inputs import Rows
        from fastlr.inference.models import summarise

        model, data = self._fitted(), self._data(X, y, sample_weight, offset)
        require_aligned(X, cluster=cluster)
        if not getattr(self, "refit", True):
            raise ValueError(
                "with refit=False the model is a mean over the folds, and not the optimum of any "
                "rows; set refit=True, or fit LogisticRegression(C=model.C_)"
            )
        name = getattr(y, "name", None)
        names = [str(it) for it in getattr(y, "columns", [] if name in (None, "") else [name])]
        rows = Rows.of(model, data, self._family(), self._penalty(), self.fit_intercept, names)
        return summarise(model, rows, self.tol or 0.0, errors, cluster)
