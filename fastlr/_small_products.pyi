from typing import Any

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray

def small_product(
    X: Any, operand: Any, transposed: bool, backend: Backend
) -> FloatArray | None: ...
def small_slopes(
    X: Any, y: Any, w: Any, loss: int, factor: float, backend: Backend
) -> tuple[float, FloatArray] | None: ...
