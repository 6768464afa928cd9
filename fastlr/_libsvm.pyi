from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray, IntArray

PADDING: bytes

def parse(
    text: bytes, base: int, width: int, multilabel: bool, weighted: bool
) -> tuple[
    FloatArray, NDArray[np.int32], IntArray, Any, int, FloatArray | None, IntArray, int, int
]: ...
def format_rows(
    arrays: tuple[FloatArray, NDArray[np.int32], IntArray, FloatArray], base: int
) -> NDArray[np.uint8]: ...
def format_table(table: FloatArray) -> str: ...
def mark(seen: NDArray[np.uint8], columns: NDArray[np.int32]) -> None: ...
