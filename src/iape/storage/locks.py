"""Who may write to a folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from iape.errors import InputError, warn

NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


class FolderInUse(InputError):
    """Another process is writing to the folder."""


@contextmanager
def locked(folder: Path, name: str = ".lock", *, wait: bool = False) -> Iterator[None]:
    """The system drops the lock when its holder dies, which it would not do to a marker file."""
    lock = filelock.FileLock(folder / name, timeout=-1 if wait else 0, fallback_to_soft=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise FolderInUse(f"{folder} is in use by another process") from error
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise InputError(f"{folder} cannot be written to: {error.strerror}") from error
        if not wait:
            warn(f"the file system of {folder} has no locks: see that only one job writes there")
    try:
        yield
    finally:
        lock.release()
