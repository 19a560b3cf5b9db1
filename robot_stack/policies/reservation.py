"""Makes sure before a training's first step that its checkpoint can be saved after the last."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from robot_stack.core import files
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.paths import StudyPaths

_SMALL_CHECKPOINT_MB = 50
"""More than the small and the keypose policy need."""


def check_name_is_free(paths: StudyPaths, name: str) -> None:
    if os.path.lexists(folder := paths.checkpoint(name)):
        raise InputError(f"{folder} exists, and trials may refer to it; choose another --name.")


def check_room(paths: StudyPaths, needed_mb: float) -> None:
    if (free_mb := files.free_mb(paths.root)) < needed_mb:
        raise RobotStackError(
            f"Saving this training needs about {needed_mb:,.0f} MB, and the disk of {paths.root} has "
            f"{free_mb:,.0f} MB free; make room, and run the command again."
        )


@contextmanager
def reserved(paths: StudyPaths, name: str) -> Iterator[None]:
    """Keeps the checkpoint `name` for the training in the block, and raises if it could not be saved.

    Ctrl-C in the block gets a message that says what is saved, unless the training has given it one.
    """
    folder = paths.checkpoint(name)
    busy = f"Another training will save {folder}; choose another --name, or stop that one."
    with ExitStack() as stack:
        with files.explaining_write_errors(paths.root, "and run the command again"):
            stack.enter_context(files.locked(paths.locks / f"train-{name}", busy=busy))
            check_name_is_free(paths, name)
            check_room(paths, _SMALL_CHECKPOINT_MB)
        _try_saving(paths, name)
        try:
            yield
        except KeyboardInterrupt as stop:
            if folder.exists():
                raise KeyboardInterrupt(f"{folder} had been saved, and is whole.") from None
            if stop.args:
                raise
            raise KeyboardInterrupt(
                "No checkpoint was saved, so the same command starts from the first step."
            ) from None


def _try_saving(paths: StudyPaths, name: str) -> None:
    """Takes an empty folder the way that the checkpoint will go, from `drafts/` to `checkpoints/`."""
    checkpoints, trial = paths.checkpoint(name).parent, f".{uuid.uuid4().hex}"
    for folder in (paths.drafts, checkpoints):
        files.check_can_be_folder(folder)
        with files.explaining_write_errors(folder, "and run the command again"):
            files.make_folder(folder)
    if paths.drafts.stat().st_dev != checkpoints.stat().st_dev:
        raise InputError(
            f"{checkpoints} and {paths.drafts} are on different disks, and a checkpoint is renamed from the "
            "second to the first; put both on one disk."
        )
    try:
        with files.explaining_write_errors(paths.drafts, "and run the command again"):
            (paths.drafts / trial).mkdir()
        with files.explaining_write_errors(checkpoints, "and run the command again"):
            files.commit(paths.drafts / trial, checkpoints / trial)
    finally:
        for folder in (paths.drafts, checkpoints):
            shutil.rmtree(folder / trial, ignore_errors=True)
