"""Kernels compiled ahead of time, in the best instruction set that this processor runs."""

import importlib
import os
from collections.abc import Callable
from typing import Any

from fastlr import _build_info
from fastlr._compiled import CompiledKernel
from fastlr.kernels import fingerprint

if fingerprint() != _build_info.FINGERPRINT:
    raise ImportError("fastlr's kernels have changed since they were compiled; run `make build`")

INSTRUCTION_SET = "avx2" if _build_info.HAS_AVX2 else "baseline"
if os.environ.get("FASTLR_ISA") == "baseline":
    INSTRUCTION_SET = "baseline"


def prepare(kernel: Callable[..., Any]) -> Any:
    def address(dtypes: tuple[str, ...]) -> int:
        module = kernel.__module__.rpartition(".")[2]
        compiled = importlib.import_module(f"fastlr.backends._{module}_{INSTRUCTION_SET}")
        return getattr(compiled, "_".join((kernel.__name__, *dtypes)))

    return CompiledKernel(kernel, address)
