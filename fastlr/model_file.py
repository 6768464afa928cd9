"""The model file: a tree of JSON values and raw arrays. docs/model-file.md gives the layout."""

import json
import math
import os
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlr.atomic import PathLike, replacing
from fastlr.data.memory import memory_limit

State: TypeAlias = dict[str, Any]

MAGIC = b"\x89FASTLR\n"
VERSION = 1
# The magic, the version, the bytes of JSON and the bytes of arrays.
PREFIX = struct.Struct("<8sIQQ")
CHECKSUM = struct.Struct("<I")
# Room for tens of millions of category levels.
JSON_LIMIT = 1 << 30
# Bytes moved between chances for Ctrl-C; few enough to be summed while still in the cache.
SLICE_BYTES = 1 << 20
ARRAY_TYPES = re.compile(r"[<|]([biufSU][1-9]\d{0,6}|[Mm]8\[\w+\])")


@dataclass(frozen=True)
class Unsaved:
    """Stands for a setting that is code, such as a splitter or a scoring function."""

    text: str

    def __repr__(self) -> str:
        return f"<{self.text}, which a model file cannot hold; set this parameter again>"


def require_version(version: object, source: str) -> None:
    if version != VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this fastlr reads version {VERSION}; "
            "if a newer fastlr wrote it, upgrade"
        )


def write(path: PathLike, state: State) -> None:
    """Write the state, atomically."""
    arrays: list[NDArray[Any]] = []
    text = json.dumps(_to_json(state, arrays), allow_nan=False).encode()
    if len(text) > JSON_LIMIT:
        raise ValueError(f"the model's names and settings take over {JSON_LIMIT:,} bytes")
    head = PREFIX.pack(MAGIC, VERSION, len(text), sum(array.nbytes for array in arrays)) + text
    with replacing(path, durable=True) as file:
        checksum = 0
        for array in (np.frombuffer(head, np.uint8), *arrays):
            for piece in _slices(array):
                checksum = zlib.crc32(piece, checksum)
                file.write(piece)
        file.write(CHECKSUM.pack(checksum))


def read(path: PathLike) -> State:
    """The state in a file. Its checksum is right, but it may hold anything."""
    with open(path, "rb") as file:
        reader = _Reader(file, os.fspath(path))
        with blamed(path):
            return reader.state()


@contextmanager
def blamed(path: PathLike) -> Iterator[None]:
    """Report whatever goes wrong in taking a state apart as damage to its file."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"{path} is corrupt: {type(error).__name__}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path} is corrupt: {error}") from None


def _slices(array: NDArray[Any]) -> Iterator[memoryview]:
    view = array.reshape(-1).view(np.uint8).data
    return (view[start : start + SLICE_BYTES] for start in range(0, len(view), SLICE_BYTES))


def _to_json(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """What JSON lacks becomes `{"$kind": ...}`. Arrays are appended to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = [_to_json(item, arrays) for item in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"$dict": _to_json([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT" and value.ndim == 1:
            return {"$objects": _to_json(value.tolist(), arrays)}
        if ARRAY_TYPES.fullmatch((dtype := value.dtype.newbyteorder("<")).str):
            arrays.append(np.asarray(value, dtype, order="C"))
            return {"$array": [dtype.str, list(value.shape)]}
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"$random": _to_json(value.get_state(), arrays)}
    return {"$unsaved": value.text if isinstance(value, Unsaved) else repr(value)}


class _Reader:
    """Checks the sizes that a file claims against its length, before it allocates for them."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        prefix = file.read(PREFIX.size)
        if not prefix.startswith(MAGIC):
            raise ValueError(
                f"{name} is not a fastlr model file: it "
                f"{f'begins with {prefix[:12]!r}' if prefix else 'is empty'}"
            )
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{name} is truncated: it has only {len(prefix)} bytes")
        _, version, self.json_bytes, self.array_bytes = PREFIX.unpack(prefix)
        require_version(version, name)
        size = PREFIX.size + self.json_bytes + self.array_bytes + CHECKSUM.size
        if file.seekable() and (found := os.fstat(file.fileno()).st_size) != size:
            problem = "truncated" if found < size else "corrupt"
            raise ValueError(f"{name} is {problem}: it has {found:,} bytes, not {size:,}")
        if self.json_bytes > JSON_LIMIT or size > memory_limit():
            raise ValueError(
                f"{name} is too large: the limits are {JSON_LIMIT:,} bytes of names and settings, "
                f"and {memory_limit():,} bytes, this machine's memory, in all"
            )
        self.file, self.checksum = file, zlib.crc32(prefix)

    def state(self) -> State:
        text = self.file.read(self.json_bytes)
        self.checksum = zlib.crc32(text, self.checksum)
        state = json.loads(text.decode(), object_hook=self._from_json)
        if self.array_bytes or self.file.read(CHECKSUM.size) != CHECKSUM.pack(self.checksum):
            raise ValueError("its checksum does not match its contents")
        return state

    def _from_json(self, entries: dict[str, Any]) -> Any:
        match list(entries.items()) if len(entries) == 1 else None:
            case [("$array", [str(dtype), list(shape)])]:
                return self._array(dtype, shape)
            case [("$objects", list(items))]:
                return np.fromiter(items, object, len(items))
            case [("$float", str(text))]:
                return float(text)
            case [("$tuple", list(items))]:
                return tuple(items)
            case [("$dict", list(pairs))]:
                return dict(pairs)
            case [("$random", (_, _, int(position), *_) as state)] if 0 <= position <= 624:
                generator = np.random.RandomState()
                generator.set_state(tuple(state))
                return generator
            case [("$unsaved", str(text))]:
                return Unsaved(text)
        return entries

    def _array(self, dtype: str, shape: list[Any]) -> NDArray[Any]:
        if not (ARRAY_TYPES.fullmatch(dtype) and all(type(n) is int and n >= 0 for n in shape)):
            raise ValueError(f"it has an array of type {dtype!r} and shape {shape}")
        self.array_bytes -= math.prod(shape) * np.dtype(dtype).itemsize
        if self.array_bytes < 0:
            raise ValueError(f"an array of shape {shape} does not fit in it")
        array = np.zeros(shape, dtype)
        for piece in _slices(array):
            self.file.readinto(piece)  # type: ignore[attr-defined]
            self.checksum = zlib.crc32(piece, self.checksum)
        if array.dtype.kind == "U" and array.reshape(-1).view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("it has a string that is not Unicode")
        return array
