"""Raw features as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastlr.data.sparse import SparseMatrix
from fastlr.encoders.descriptions import Description, Features
from fastlr.encoders.features import encoded_matrix, training_matrix


class Encoder(TransformerMixin, BaseEstimator):
    """Texts, a frame or dict rows as the CSR matrix that an estimator's `features` would make.

    Parameters
    ----------
    features : Text, Category, Number or dict, optional
        One description if X is one column; else `{column or tuple of columns: description or
        "drop"}`. Of the other columns, numbers are kept and strings are one-hot encoded.
    n_jobs : int, optional
        Threads. All cores by default.

    Attributes
    ----------
    encoding_ : Encoding
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had columns that are all named by strings.

    Examples
    --------
    >>> from fastlr import Text
    >>> rows = [{"note": "red wine", "shop": "a"}, {"note": "red red", "shop": "b"}]
    >>> encoder = Encoder({"note": Text(use_idf=False, norm=None)})
    >>> encoder.fit_transform(rows).toarray().tolist()
    [[1.0, 1.0, 1.0, 0.0], [2.0, 0.0, 0.0, 1.0]]
    >>> encoder.get_feature_names_out().tolist()
    ['note=red', 'note=wine', 'shop=a', 'shop=b']
    """

    def __init__(self, features: Features = None, *, n_jobs: int | None = None) -> None:
        self.features = features
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags, is_lone = super().__sklearn_tags__(), isinstance(self.features, Description)
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.dict = True
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = is_lone, not is_lone
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        features = {} if self.features is None else self.features
        matrix, encoding = training_matrix(X, n_jobs=self.n_jobs, features=features)
        assert encoding is not None
        self.encoding_ = encoding
        return _csr(matrix)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return _csr(encoded_matrix(X, self.encoding_, n_jobs=self.n_jobs))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """A name for each column of the matrix."""
        check_is_fitted(self)
        return np.array(self.encoding_.names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.encoding_.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self.encoding_.feature_names) is None:
            raise AttributeError("feature_names_in_ needs a fit on named columns")
        return names


def _csr(matrix: Any) -> Any:
    source = matrix.to_scipy() if isinstance(matrix, SparseMatrix) else matrix.array
    return scipy.sparse.csr_matrix(source, dtype=np.float64)
