"""Atomic, durable file writes, and file locks between processes."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from robot_stack.core.errors import InputError, RobotStackError

_LOCK_POLL_S = 0.02
_ERRNO_IN_MESSAGE = re.compile(r"(?:errno = |os error )(\d+)")
"""HDF5 and safetensors give the system's error number only in their messages."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def sync(path: Path) -> None:
    """Waits until a file's contents, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def commit(draft: Path, final: Path) -> None:
    """Gives a finished file or folder its final name, durably and in one step."""
    sync(draft)
    make_folder(final.parent)
    draft.replace(final)
    sync(final.parent)


def make_folder(folder: Path) -> None:
    """Creates a folder and its parents, and syncs each so that a power cut cannot lose it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def check_can_be_folder(path: Path) -> None:
    if any(each.exists() and not each.is_dir() for each in (path, *path.parents)):
        raise InputError(f"{path} cannot be a folder, as a file is in the way; choose another path.")


def free_mb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / 1e6


def hash_files(paths: Iterable[Path]) -> "hashlib._Hash":
    """The SHA-256 of the files' contents, one after another. They may be larger than the memory."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest


def write_atomically(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(content)
        commit(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def explaining_write_errors(folder: Path, then: str) -> Iterator[None]:
    """Names the cause and the fix if a write in `folder` fails. `then` says what to do after that fix."""
    try:
        yield
    except RobotStackError:
        raise
    except Exception as error:
        in_message = _ERRNO_IN_MESSAGE.search(str(error))
        number = int(in_message[1]) if in_message else getattr(error, "errno", None)
        if number is None or number not in errno.errorcode:
            raise
        fix = "make room on that disk" if number in _NO_ROOM else "check that folder and its disk"
        raise RobotStackError(
            f"Could not write in {folder} ({os.strerror(number)}); {fix}, {then}."
        ) from None


@contextmanager
def locked(path: Path, *, busy: str, timeout_s: float = 0.0) -> Iterator[None]:
    """Holds an exclusive lock, or raises with the message `busy`. A dead process holds no lock.

    `path` may be a data file, such as the log. The filelock package can truncate or delete what it locks.
    """
    deadline = time.monotonic() + timeout_s
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise RobotStackError(busy) from None
                time.sleep(_LOCK_POLL_S)
        yield
