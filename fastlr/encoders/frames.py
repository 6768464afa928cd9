"""Data frames as tables: pandas through its own arrays, and others through Arrow and Narwhals."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastlr._encoding import ArrowData, Cells
from fastlr.data.matrix import FloatArray
from fastlr.encoders.levels import Name
from fastlr.encoders.tables import Table, add_array, named_places, unusable


def is_frame(X: Any) -> bool:
    """Whether X is a data frame or a proxy for one, asked without importing any library of them."""
    return hasattr(X.__class__, "columns")


def is_pandas(X: Any, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(X, getattr(pandas, kind)) for kind in kinds)


def frame_table(X: Any) -> Table:
    if type(X).__module__.startswith("narwhals"):
        X = X.to_native()
    return PandasTable(X) if is_pandas(X, "DataFrame") else ArrowTable(X)


class PandasTable(Table):
    def __init__(self, frame: Any) -> None:
        self.frame, self.rows, self.labels = frame, len(frame), frame.columns.tolist()
        self.places, self.pandas = named_places(self.labels), sys.modules["pandas"]

    @cached_property
    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    def _values(self, name: Name) -> Any:
        """The column's own array: NumPy's or one of pandas'."""
        # The public way makes a Series, which takes longer than all else that a small batch needs.
        if hasattr(self.frame, "_get_column_array"):
            return self.frame._get_column_array(self.places[name])
        return self.frame.iloc[:, self.places[name]].array

    def objects(self, name: Name) -> Sequence[Any]:
        return _objects(self._values(name))

    def holds_numbers(self, name: Name) -> bool:
        dtype = self.dtypes[self.places[name]]
        if dtype.kind in "biuf":
            return True
        if dtype.kind in "mMc":
            raise unusable(name, f"the type {dtype}")
        is_text = isinstance(dtype, self.pandas.StringDtype) or dtype.kind == "U"
        return not is_text and self.listed(name) is None and super().holds_numbers(name)

    def listed(self, name: Name) -> Sequence[Any] | None:
        dtype = self.dtypes[self.places[name]]
        if isinstance(dtype, self.pandas.CategoricalDtype):
            return _objects(dtype.categories)
        is_dictionary = hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")
        return () if is_dictionary else None

    def numbers(self, name: Name) -> FloatArray:
        if (values := self._values(name)).dtype.kind not in "biuf":
            return super().numbers(name)
        if not isinstance(values, np.ndarray):
            values = values.to_numpy(np.float64, na_value=np.nan)
        return np.array(values, dtype=np.float64)

    def array(self, names: list[Name]) -> Any:
        places = [self.places[name] for name in names]
        frame = self.frame if places == [*range(len(self.labels))] else self.frame.iloc[:, places]
        dtypes = {self.dtypes[place] for place in places}
        if all(isinstance(it, np.dtype) and it.kind in "biuf" for it in dtypes):
            return frame.to_numpy(None if len(dtypes) == 1 else np.float64)
        # pandas 3 fills a frame from SciPy with NaN, which scikit-learn takes as 0 too.
        fills = [getattr(it, "fill_value", None) for it in dtypes]
        if all(fill == 0 or fill != fill for fill in fills):
            return frame.sparse.to_coo()
        return super().array(names)

    def fill(self, cells: Cells, name: Name) -> None:
        values = self._values(name)
        is_arrow = isinstance(values, self.pandas.arrays.ArrowExtensionArray)
        if is_arrow and ArrowData(values.__arrow_array__()).add_to(cells):
            return
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            add_array(cells, values)
        elif isinstance(values, self.pandas.Categorical) or values.dtype.kind in "mM":
            # Each distinct value is made an object, and converted, only once.
            codes, distinct = values.factorize()
            objects = np.fromiter([*_objects(distinct), None], object, len(distinct) + 1)
            cells.add_objects(objects[codes].tolist())
        else:
            cells.add_objects(_objects(values))


def _objects(values: Any) -> list[Any]:
    """pandas' own `tolist` loops in Python over strings that Arrow holds."""
    return np.asarray(values, dtype=object).tolist()


class ArrowTable(Table):
    def __init__(self, X: Any) -> None:
        import narwhals.stable.v2 as nw

        frame = nw.from_native(X, pass_through=True)
        if type(X).__name__ == "RecordBatch":
            frame = nw.from_native(sys.modules["pyarrow"].table(X))
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(
                f"X is a lazy {type(X).__name__}; collect or compute it first"
                + ", or to fit on a cluster pass X.to_dask_array()" * hasattr(X, "to_dask_array")
            )
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(f"X is a {type(X).__name__}; convert it to pandas, Polars or Arrow")
        self.nw, self.frame, self.rows, self.labels = nw, frame, len(frame), frame.columns
        self.places = named_places(self.labels)

    @cached_property
    def dtypes(self) -> list[Any]:
        return self.frame.schema.dtypes()

    @cached_property
    def arrow(self) -> tuple[ArrowData, dict[str, int]]:
        """The columns that Arrow can hold, and their places. Polars may abort on its Objects."""
        frame, pairs = self.frame, zip(self.labels, self.dtypes, strict=True)
        if objects := [name for name, dtype in pairs if isinstance(dtype, self.nw.Object)]:
            frame = frame.drop(objects)
        native = frame.to_native()
        data = ArrowData(native if hasattr(native, "__arrow_c_stream__") else frame)
        return data, {name: place for place, name in enumerate(frame.columns)}

    def _series(self, name: Name) -> Any:
        return self.frame.get_column(self.labels[self.places[name]])

    def objects(self, name: Name) -> Sequence[Any]:
        return self._series(name).to_list()

    def holds_numbers(self, name: Name) -> bool:
        dtype, nw = self.dtypes[self.places[name]], self.nw
        if dtype.is_temporal() or dtype.is_nested():
            raise unusable(name, f"the type {dtype}")
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return False
        return dtype.is_numeric() or dtype == nw.Boolean or super().holds_numbers(name)

    def listed(self, name: Name) -> Sequence[Any] | None:
        dtype = self.dtypes[self.places[name]]
        if isinstance(dtype, self.nw.Enum):
            return dtype.categories
        return () if dtype == self.nw.Categorical else None

    def numbers(self, name: Name) -> FloatArray:
        series = self._series(name)
        if (dtype := series.dtype) in (self.nw.Int128, self.nw.UInt128):  # NumPy has neither.
            series = series.cast(self.nw.Float64)
        if dtype.is_numeric() or dtype == self.nw.Boolean:
            return np.array(series.to_numpy(), dtype=np.float64)
        return super().numbers(name)

    def array(self, names: list[Name]) -> Any:
        if names == self.labels and set(self.dtypes) in ({self.nw.Float64()}, {self.nw.Float32()}):
            return self.frame.to_numpy()
        return super().array(names)

    def fill(self, cells: Cells, name: Name) -> None:
        (data, places), label = self.arrow, self.labels[self.places[name]]
        if label not in places or not data.add_to(cells, places[label]):
            super().fill(cells, name)
