"""`summary`, for the estimators that reach their optimum."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastlr.inference.summary import Summary


class Summarised:
    def summary(self: Any, X: Any, y: Any, sample_weight: Any = None) -> "Summary":
        """Standard errors, tests and intervals for the coefficients and the predictions.

        With an L2 penalty they describe the Gaussian posterior. With an L1 penalty, or more than
        4,000 coefficients, this raises a ValueError.

        Parameters
        ----------
        X, y, sample_weight
            What `fit` was given.

        Returns
        -------
        fastlr.inference.summary.Summary
            A printable table, with `names`, `coef`, `std_err`, `p_value`, `conf_int()`,
            `log_likelihood` and `predict_interval(X)`.

        Examples
        --------
        >>> from fastlr import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> table = LogisticRegression(penalty=None).fit(X, y).summary(X, y)
        >>> table.names, table.std_err.round(3)
        (['x0', 'intercept'], array([1.633, 1.155]))
        """
        from fastlr.inference import models

        model = self._fitted()
        y = self._target(y, several=model.classes_ is None)
        if model.classes_ is None:
            penalty = self._alpha(), bool(self.fit_intercept)
            return models.summarise_least_squares(model, X, y, sample_weight, *penalty)
        C, l1_ratio = (self.C, self.l1_ratio) if hasattr(self, "C") else (self.C_, self.l1_ratio_)
        settings = self._settings(C, self._l1_ratio(l1_ratio))
        return models.summarise_logistic(model, X, y, sample_weight, settings)
