from typing import Any

from fastlr.data.matrix import FloatArray

def small_product(X: Any, vector: Any, transposed: bool) -> FloatArray | None: ...
