from typing import Any, final

from fastlr.data.matrix import FloatArray
from fastlr.solvers.sgd import Descent

@final
class Stepper:
    def __init__(
        self, descent: Descent, labels: dict[Any, tuple[float, float]] | None, grow: bool
    ) -> None: ...
    def learn(self, x: Any, y: Any) -> bool: ...
    def scores(self, x: Any, as_probabilities: bool) -> FloatArray: ...
