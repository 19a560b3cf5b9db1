"""Replaces a study's demos and trials by copies whose frames are video.

Workers write and check the copies. Only the process that holds the locks replaces a file, by one rename, so
after a crash each episode is either its original or its checked copy.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from robot_stack.core import extras, files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets.archived_copy import UnfitCopyError, check_copy, write_copy
from robot_stack.datasets.episode import DamagedError, EpisodeFile
from robot_stack.datasets.index import episode_names
from robot_stack.datasets.inspection import Inspector
from robot_stack.datasets.paths import SESSIONS, StudyPaths


@dataclass
class ArchiveResult:
    archived: int = 0
    """The number of demos and trials that this run replaced."""
    already_archived: int = 0
    without_images: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    """Both are the sizes of the files that this run replaced."""
    lowest_psnr_db: float | None = None
    """Of any frame that this run stored, against its JPEG."""
    warnings: list[str] = field(default_factory=list)
    """Intact episodes that keep their JPEGs, and why."""
    problems: list[str] = field(default_factory=list)
    """Episodes that could not be read, and were left as they are."""

    @property
    def done(self) -> int:
        left = len(self.warnings) + len(self.problems)
        return self.archived + self.already_archived + self.without_images + left


@dataclass(frozen=True)
class _Job:
    episode: EpisodeFile
    copy: Path


def archive(paths: StudyPaths, workers: Workers = IN_PROCESS, listener: Listener = ignore) -> ArchiveResult:
    """Archives each demo and trial that is not archived yet. It goes on after a damaged one."""
    extras.require("lerobot")
    folders = (paths.episodes, paths.trials)
    _check_writable(paths.root, paths.drafts, paths.locks, *folders)
    result = ArchiveResult()
    with _locked(paths), _emptied(paths.drafts / "archive") as staging, closing(Inspector()) as inspector:
        episodes = [folder / name for folder in folders for name in episode_names(folder)]

        def jobs() -> Iterator[_Job]:
            for path in episodes:
                listener(Progress(result.done, len(episodes), path.name))
                if episode := _due(path, inspector, result):
                    # The name is new, as a worker of a killed run may still be writing.
                    yield _Job(episode, staging / f"{uuid.uuid4().hex}.h5")

        for job, outcome in workers.map(_make_copy, jobs()):
            path = job.episode.path
            if isinstance(outcome, UnfitCopyError):
                result.warnings.append(f"{path} keeps its JPEGs, because {outcome}.")
            elif isinstance(outcome, DamagedError):
                result.problems.append(str(outcome))
            elif path.exists():  # One that was deleted meanwhile must not come back.
                _replace(job, outcome, result)
            job.copy.unlink(missing_ok=True)
            listener(Progress(result.done, len(episodes), path.name))
    return result


def _due(path: Path, inspector: Inspector, result: ArchiveResult) -> EpisodeFile | None:
    """The episode, with its measurements, if it is intact and has JPEGs. Any other is noted in `result`."""
    try:
        episode = EpisodeFile.open(path)
        if episode.is_archived:
            result.already_archived += 1
        elif episode.info.camera or episode.cameras():
            return EpisodeFile(path, inspector.inspect(path))
        else:
            result.without_images += 1
    except RobotStackError as error:
        result.problems.append(str(error))
    return None


def _make_copy(job: _Job) -> tuple[_Job, float | UnfitCopyError | DamagedError]:
    """Gives the lowest PSNR of the checked copy, or why there is none. A full disk ends the whole run."""
    path = job.episode.path
    free_mb, size_mb = files.free_mb(job.copy.parent), path.stat().st_size / 1e6
    if free_mb < size_mb:
        raise RobotStackError(
            f"The disk has {free_mb:.1f} MB left, and archiving {path} needs up to {size_mb:.1f} MB. No "
            "episode is lost; make that much room, and run this again with --jobs 1."
        )
    try:
        write_copy(job.episode, job.copy)
    except DamagedError as error:
        return job, error
    try:
        return job, check_copy(job.episode, job.copy)
    except DamagedError:
        return job, UnfitCopyError("its copy could not be read back; check that disk, and run this again")
    except UnfitCopyError as error:
        return job, error


def _replace(job: _Job, psnr_db: float, result: ArchiveResult) -> None:
    path = job.episode.path
    result.archived += 1
    result.bytes_before += path.stat().st_size
    result.bytes_after += job.copy.stat().st_size
    result.lowest_psnr_db = round(min(psnr_db, result.lowest_psnr_db or psnr_db), 1)
    shutil.copymode(path, job.copy)
    files.commit(job.copy, path)


def _check_writable(*folders: Path) -> None:
    for folder in folders:
        if folder.is_dir() and not os.access(folder, os.W_OK):
            raise RobotStackError(
                f"{folder} is read-only, and `archive` replaces the study's files; make it writable, "
                "or archive a copy of the study."
            )


@contextmanager
def _locked(paths: StudyPaths) -> Iterator[None]:
    """Keeps sessions out too, because encoding takes the cores that the arm and the cameras need."""
    with ExitStack() as stack:
        stack.enter_context(paths.lock("archive"))
        for session in SESSIONS:
            busy = f"A session is recording in {paths.root}; archive the study when it has ended."
            stack.enter_context(files.locked(paths.locks / session, busy=busy))
        yield


@contextmanager
def _emptied(folder: Path) -> Iterator[Path]:
    """A folder for the copies, without those that a killed run left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
