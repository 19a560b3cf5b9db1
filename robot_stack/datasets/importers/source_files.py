"""Recognises the files that only stand in for the data, so that they are not reported as damaged."""

from pathlib import Path

from robot_stack.core.errors import InputError


def check_has_data(path: Path, subject: object) -> None:
    """Raises for an empty file or a Git LFS pointer. `subject` is what the message calls the file."""
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise InputError(f"{subject} is empty; copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{subject} is a Git LFS pointer, and not the data; run `git lfs pull`.")
