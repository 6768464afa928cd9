"""Write a file so that it is either the old one or the whole new one."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def destination(path: PathLike) -> str:
    """The file that `open` would write, with links followed.

    `realpath` alone takes `data/` and `absent/../data` for the file `data`.
    """
    name = os.fsdecode(path)
    if not (name and os.path.isdir(os.path.dirname(name) or os.curdir)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    return os.path.realpath(name)


def descriptor(path: PathLike) -> int | None:
    """The open file that a path such as /dev/stdout or /dev/fd/3 stands for."""
    name = os.path.abspath(os.fsdecode(path))
    while os.path.exists(name):
        folder, last = os.path.split(name)
        if os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(os.path.realpath(folder), os.readlink(name))
    return None


def is_stream(path: PathLike) -> bool:
    """Whether the path is written in place: a pipe, a device, or a file that is open already."""
    return os.path.exists(path) and (not os.path.isfile(path) or descriptor(path) is not None)


@contextmanager
def replacing(path: PathLike, check: Callable[[str], object] | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete, with its owner and permissions.

    With a `check`, the new file must reach the disk and pass it first.
    """
    if is_stream(path):
        number = descriptor(path)
        with open(path if number is None else os.dup(number), "wb") as stream:
            yield stream
        return
    target = destination(path)
    draft = os.path.join(os.path.dirname(target), f".fastlr-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                _inherit(target, draft)
            yield file
            file.flush()
            if check:
                os.fsync(file.fileno())
                check(draft)
        os.replace(draft, target)
    except OSError as error:
        if error.errno is not None and error.filename in (draft, None):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            os.remove(draft)


def _inherit(target: str, draft: str) -> None:
    """Make renaming like writing. Only root can keep another user as the owner."""
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    old = os.stat(target)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    shutil.copystat(target, draft)
    os.utime(draft)
