import ast
import runpy
from pathlib import Path

import pytest

STEP = runpy.run_path(str(Path(__file__).parents[1] / "csrc" / "typing_step.py"))


def translated(source):
    module = ast.parse(source)
    records = STEP["find_records"]([module])
    lines = list(STEP["header"](module, records))
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            lines += STEP["entry_points"](node, records)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "def f(a: Reals, b: Vector, n: int) -> bool: return n > 0",
            "bint f(const float64_t* a, float64_t* b, Py_ssize_t n) noexcept nogil:",
        ),
        ("def f() -> tuple[int, float]: return 1, 2.0", "(Py_ssize_t, double) f()"),
        ("def f(a: int, b: int) -> float: return a / b", "return a / wide(b)"),
        ("def f(a: float, b: int) -> None: a /= b", "a /= wide(b)"),
        ("LIMIT = 0.5", 'double LIMIT "(0.5)"'),
        ("class R(NamedTuple):\n    n: int", "ctypedef struct R:\n    Py_ssize_t n"),
        ("from fastlr.kernels.rows import row_dot", "from fastlr.kernels.rows cimport row_dot"),
        ("@entry\ndef f(w: Vector) -> None: pass", "f(<float64_t*>slots[0].array)"),
    ],
)
def test_annotations_become_c_types(source, expected):
    assert expected in translated(source)


def test_an_entry_point_is_compiled_for_every_layout():
    text = translated("@entry\ndef f(X: Csr) -> int: return 0")
    for values in ("float64", "float32", "bool"):
        for indices in ("int32", "int64"):
            assert f"f(Csr_{values}_{indices}(<const {values}_t*>slots[0].array," in text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(a) -> None: pass", "missing"),
        ("def f(a: str) -> None: pass", "'str'"),
        ("def f(a: int = 1) -> None: pass", "positional"),
        ("def f(a: int) -> int: return a ** 2", r"\*\*"),
        ("import numpy", "not allowed"),
        ("NAMES = [1]", "not allowed"),
        ("@entry\ndef f(X: Csr, Y: Csr) -> None: pass", "one Csr"),
    ],
)
def test_what_the_backends_would_not_agree_on_is_rejected(source, message):
    with pytest.raises(STEP["KernelError"], match=message):
        translated(source)
