"""The model file: a tree of JSON values and raw arrays. docs/model-file.md gives the layout."""

import json
import math
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlr.atomic import PathLike, replacing
from fastlr.data.memory import memory_limit
from fastlr.encoders.descriptions import Description

State: TypeAlias = dict[str, Any]

MAGIC = b"\x89FASTLR\n"
VERSION = 2
# The magic, the version, the bytes of JSON and the bytes of arrays.
PREFIX = struct.Struct("<8sIQQ")
CHECKSUM = struct.Struct("<I")
# Room for tens of millions of category levels.
JSON_LIMIT = 1 << 30
# Bytes moved between chances for Ctrl-C; few enough to be summed while still in the cache.
SLICE_BYTES = 1 << 20
# Below this many elements, an array is not searched for zeros.
SHORTEST_SPARSE = 64
ARRAY_TYPES = re.compile(r"[<|]([biufSU][1-9]\d{0,6}|[Mm]8\[\w+\])")
MALFORMED = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, zlib.error
# Values that are saved as text: each one's type, and the way to its text and back.
AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "$float": (float, str, float),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
    "$decimal": (Decimal, str, Decimal),
    "$datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "$date": (date, date.isoformat, date.fromisoformat),
}


@dataclass(frozen=True)
class Unsaved:
    """Stands for a setting that is code, such as a splitter or a scoring function."""

    text: str

    def __repr__(self) -> str:
        return f"<{self.text}, which a model file cannot hold; set this parameter again>"


def require_version(version: object, source: str) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{source} has format version {version}, and this fastlr reads up to {VERSION}; "
            "if a newer fastlr wrote it, upgrade"
        )


def write(path: PathLike, state: State, check: Callable[[str], object]) -> None:
    """Write the state, atomically, once `check` has read the new file without an error."""
    arrays: list[NDArray[Any]] = []
    text = json.dumps(_to_json(state, arrays), allow_nan=False).encode()
    if len(text) > JSON_LIMIT:
        raise ValueError(f"the model's names and settings take over {JSON_LIMIT:,} bytes")
    head = PREFIX.pack(MAGIC, VERSION, len(text), sum(array.nbytes for array in arrays)) + text

    def read_back(draft: str) -> None:
        try:
            check(draft)
        except ValueError as error:
            reason = str(error).removeprefix(f"{draft} is corrupt: ")
            raise ValueError(f"{path} was not written, as it would not load: {reason}") from None

    with replacing(path, read_back) as file:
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
    except MALFORMED as error:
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
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    for tag, (kind, to_text, _) in AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    if isinstance(value, Description):
        return {"$description": _to_json(value.state(), arrays)}
    if isinstance(value, Set):
        return {"$set": _to_json(sorted(value, key=repr), arrays)}
    if isinstance(value, list | tuple | range):
        items = [_to_json(item, arrays) for item in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"$dict": _to_json([list(pair) for pair in value.items()], arrays)}
    if getattr(getattr(value, "index", None), "inferred_type", None) == "string":
        return _to_json(value.to_dict(), arrays)  # A pandas Series that goes by name.
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype.kind in "OT" and value.ndim == 1:
            return {"$objects": _to_json(value.tolist(), arrays)}
        if ARRAY_TYPES.fullmatch((dtype := value.dtype.newbyteorder("<")).str):
            return _array_to_json(np.asarray(value, dtype, order="C"), arrays)
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"$random": _to_json(value.get_state(), arrays)}
    return {"$unsaved": value.text if isinstance(value, Unsaved) else repr(value)}


def _array_to_json(array: NDArray[Any], arrays: list[NDArray[Any]]) -> Any:
    """Numbers are saved as their non-zeros and the positions of these, if that is shorter."""
    layout = [array.dtype.str, list(array.shape)]
    if array.dtype.kind in "iuf" and array.size >= SHORTEST_SPARSE:
        flat, index = array.reshape(-1), _position_type(array.size)
        parts = {at: flat[at : at + SLICE_BYTES] for at in range(0, flat.size, SLICE_BYTES)}
        count = sum(int(np.count_nonzero(part != 0)) for part in parts.values())
        if count * (array.itemsize + index.itemsize) < array.nbytes:
            found = [(at + np.flatnonzero(part != 0)).astype(index) for at, part in parts.items()]
            arrays += [positions := np.concatenate(found), flat[positions]]
            return {"$sparse": [*layout, len(positions)]}
    arrays.append(array)
    return {"$array": layout}


def _position_type(size: int) -> np.dtype[Any]:
    return np.dtype("<u4" if size <= 2**32 else "<u8")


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
        _, self.version, self.json_bytes, self.array_bytes = PREFIX.unpack(prefix)
        require_version(self.version, name)
        size = PREFIX.size + self.json_bytes + self.array_bytes + CHECKSUM.size
        if file.seekable() and (found := os.fstat(file.fileno()).st_size) != size:
            problem = "truncated" if found < size else "corrupt"
            raise ValueError(f"{name} is {problem}: it has {found:,} bytes, not {size:,}")
        if self.json_bytes > JSON_LIMIT or size > memory_limit():
            raise ValueError(
                f"{name} is too large: the limits are {JSON_LIMIT:,} bytes of names and settings, "
                f"and {memory_limit():,} bytes, this machine's memory, in all"
            )
        self.file, self.checksum, self.room = file, zlib.crc32(prefix), memory_limit() - size

    def state(self) -> State:
        text = self.file.read(self.json_bytes)
        self.checksum = zlib.crc32(text, self.checksum)
        state = json.loads(text.decode(), object_hook=self._from_json)
        if self.array_bytes or self.file.read(CHECKSUM.size) != CHECKSUM.pack(self.checksum):
            raise ValueError("its checksum does not match its contents")
        return state | {"version": self.version}

    def _from_json(self, entries: dict[str, Any]) -> Any:
        match list(entries.items()) if len(entries) == 1 else None:
            case [("$array", [str(dtype), list(shape)])]:
                return self._array(dtype, shape)
            case [("$objects", list(items))]:
                return np.fromiter(items, object, len(items))
            case [("$sparse", [str(dtype), list(shape), int(count)])]:
                return self._sparse(dtype, shape, count)
            case [(tag, str(text))] if tag in AS_TEXT:
                return AS_TEXT[tag][2](text)
            case [("$description", dict(state))]:
                return Description.from_state(state)
            case [("$set", list(items))]:
                return set(items)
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

    def _sparse(self, dtype: str, shape: list[Any], count: int) -> NDArray[Any]:
        positions = self._array(_position_type(math.prod(shape)).str, [count])
        values = self._array(dtype, [count])
        self.room -= abs(math.prod(shape)) * values.itemsize
        if self.room < 0:
            raise ValueError(f"an array of shape {shape} does not fit in this machine's memory")
        array = np.zeros(shape, dtype)
        array.reshape(-1)[positions] = values
        return array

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
