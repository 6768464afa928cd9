"""Write a file so that it is either the old one or the whole new one."""

import errno
import os
import stat
from collections.abc import Iterator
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


@contextmanager
def replacing(path: PathLike, durable: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete.

    `durable` waits for the disk, so that this holds through a power cut too. A pipe or a device
    is written in place.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    target = destination(path)
    draft = os.path.join(os.path.dirname(target), f".fastlr-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is not None and error.filename in (draft, None):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            os.remove(draft)
