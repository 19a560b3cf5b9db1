"""The routes' access to the study. Episodes are looked up by id, so no request can name a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from robot_stack.core.errors import InputError
from robot_stack.datasets import lookup
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.study import Study

_EDIT_TIMEOUT_S = 30


class NotFoundError(InputError):
    pass


class StudyAccess:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries: dict[str, CatalogueEntry] = {}
        self._cached_version: str | None = None
        self._cache_lock = threading.Lock()

    @property
    def study(self) -> Study:
        """The study, opened again on each use because study.yaml may have been edited."""
        return Study.open(self.root)

    @contextmanager
    def editing(self) -> Iterator[Study]:
        """Yields the study under a lock, so that each edit sees the result of the previous one."""
        study = self.study
        with study.paths.lock("console", _EDIT_TIMEOUT_S):
            yield study

    def entry(self, episode_id: str) -> CatalogueEntry:
        """Finds a demo, a set-aside episode or a trial by id. The listing is cached between changes."""
        with self._cache_lock:
            if (version := self.version()) != self._cached_version:
                study = self.study
                found = [
                    *lookup.demos_and_set_aside(study).entries,
                    *study.store.catalogue(study.paths.trials).entries,
                ]
                self._entries, self._cached_version = {each.id: each for each in reversed(found)}, version
        if episode_id not in self._entries:
            raise NotFoundError(f"The study has no episode {episode_id!a:.40}; reload the page.")
        return self._entries[episode_id]

    def version(self) -> str:
        """Returns a text that changes whenever episodes come or go, the log grows or the design is edited."""
        paths = StudyPaths(self.root)
        watched = (paths.episodes, paths.set_aside, paths.trials, paths.log, paths.spec)
        stats = (path.stat() for path in watched if path.exists())
        return ",".join(f"{each.st_mtime_ns}:{each.st_size}" for each in stats)


def _study_access(request: Request) -> StudyAccess:
    access: StudyAccess = request.app.state.access
    return access


InjectedStudy = Annotated[StudyAccess, Depends(_study_access)]
