"""Every hot loop, once, in the subset of Python that Cython and Numba compile alike.

Kernels do not allocate, raise, draw random numbers or start threads, and they trust their
arguments. docs/extending.md gives the rules.
"""

import zlib
from pathlib import Path

_FOLDER = Path(__file__).parent


def module_names() -> list[str]:
    """The modules that hold kernels."""
    names = {path.stem for path in _FOLDER.glob("*.py")}
    return sorted(names - {"__init__", "types", "intrinsics"})


def fingerprint() -> str:
    """A checksum of the kernels' source, to tell compiled code that is out of date."""
    source = b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.py")))
    return f"{zlib.crc32(source):08x}"
