from collections.abc import Callable
from typing import Any, final

@final
class CompiledKernel:
    def __init__(
        self, kernel: Callable[..., Any], locate: Callable[[tuple[str, ...]], int]
    ) -> None: ...
    def __call__(self, *arguments: Any) -> Any: ...
