"""What the estimators that go to their optimum share."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastlr.estimators.base import LinearModel, require_aligned
from fastlr.estimators.parameters import Interval
from fastlr.estimators.summaries import Summarised
from fastlr.families.family import Response
from fastlr.fit import Data, Fit, Options, fit
from fastlr.problem.penalty import Each
from fastlr.problem.regularisation import Regularisation


class ExactModel(Summarised, LinearModel):
    """A subclass gives its family, and its penalty as `_regularisation` makes it."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
        "warm_start": ["boolean"],
        "standardize": ["boolean"],
        # Regularisation checks these, as it can name the column at fault.
        "penalty_factor": [object],
        "bounds": [object],
    }
    tol: float | None
    max_iter: int | None

    def _family(self) -> Response:
        raise NotImplementedError

    def _penalty(self) -> Regularisation:
        raise NotImplementedError

    def _attributes(self, result: Fit) -> dict[str, Any]:
        """The fitted attributes besides the model, `gap_`, `solver_` and `history_`."""
        return {"n_iter_": np.array(result.iterations, dtype=np.int32)}

    def _regularisation(self, l1: float, l2: Each, loss_scale: float | None) -> Regularisation:
        own = vars(self)
        each = own.get("penalty_factor"), own.get("bounds")
        flags = bool(own.get("positive")), bool(own.get("standardize"))
        return Regularisation(l1, l2, loss_scale, *each, *flags)

    def _elastic_net(self, alpha: float, l1_ratio: float) -> Regularisation:
        """The penalty of strength `alpha` on the mean loss."""
        return self._regularisation(alpha * l1_ratio, alpha * (1.0 - l1_ratio), None)

    def _options(self) -> Options:
        # The optimum does not depend on the seed, so with none given, fits repeat exactly.
        seed = self.random_state or 0
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        limits, running = (self.tol, self.max_iter), (self.backend, self.n_jobs)
        return Options(
            bool(self.fit_intercept), "auto", *limits, int(seed), bool(self.verbose), *running
        )

    def _data(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Data:
        require_aligned(X, sample_weight=sample_weight, offset=offset)
        return Data(X, self._target(y, X=X), sample_weight, offset, self.features)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask array of shape (n_samples, n_features)
            With `features`, it may also be strings or dicts.
        y : array of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array of shape (n_samples,), optional
            A weight counts repeats of its row.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to each row's scores.
        """
        self._validate_params()
        warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        data, start = self._data(X, y, sample_weight, offset), self._model if warm else None
        result = fit(data, self._family(), self._penalty(), self._options(), start)
        return self._adopt(result, **self._attributes(result))

    def _adopt(self, result: Fit, **attributes: Any) -> Self:
        # The warning comes first: where it is an error, the earlier model stays.
        if result.warning:
            warnings.warn(result.warning, ConvergenceWarning, stacklevel=3)
        attributes.update(gap_=result.gap, solver_=result.solver, history_=result.history)
        self.__dict__.update(attributes, _model=result.model)
        return self
