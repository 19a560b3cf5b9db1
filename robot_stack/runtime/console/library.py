"""The study as the page may reach it. Episodes go by their ids, and no request names a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from robot_stack.core.errors import InputError
from robot_stack.datasets import lookup
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.study import Study

_EDIT_TIMEOUT_S = 30


class NotFoundError(InputError):
    pass


class Library:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries: dict[str, CatalogueEntry] = {}
        self._extent: object = None
        self._listing = threading.Lock()

    @property
    def study(self) -> Study:
        """Opened anew each time, as its file may have been edited."""
        return Study.open(self.root)

    @contextmanager
    def editing(self) -> Iterator[Study]:
        """One edit at a time, so that each sees what the one before has done."""
        study = self.study
        with study.paths.lock("console", _EDIT_TIMEOUT_S):
            yield study

    def entry(self, episode_id: str) -> CatalogueEntry:
        """A demo, an episode that was set aside, or a trial. A page asks for hundreds, so they are cached."""
        with self._listing:
            if (extent := self._measure()) != self._extent:
                study = self.study
                found = [
                    *lookup.everything(study).entries,
                    *study.store.catalogue(study.paths.trials).entries,
                ]
                self._entries, self._extent = {each.id: each for each in reversed(found)}, extent
        if episode_id not in self._entries:
            raise NotFoundError(f"The study has no episode {episode_id!a:.40}; reload the page.")
        return self._entries[episode_id]

    def _measure(self) -> object:
        paths = (self.root / name for name in ("episodes", "set-aside", "trials", "log.jsonl"))
        return [
            (found := path.stat()).st_mtime_ns + found.st_size if path.exists() else None for path in paths
        ]


def _library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


Shelf = Annotated[Library, Depends(_library)]
