from threading import RLock
from typing import Any, final

from fastlr.backends import Backend
from fastlr.data.matrix import FloatArray
from fastlr.sgd.descent import Descent

@final
class Stepper:
    def __init__(
        self,
        descent: Descent,
        backend: Backend,
        labels: dict[Any, tuple[float, float]] | None,
        grow: bool,
        lock: RLock,
    ) -> None: ...
    def takes(self, y: Any, offset: Any) -> bool: ...
    def learn(self, x: Any, y: Any, offset: Any) -> bool: ...
    def scores(self, x: Any, as_probabilities: bool) -> FloatArray: ...
