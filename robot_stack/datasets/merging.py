"""Copies another study's demos in, byte for byte."""

import shutil
from contextlib import closing
from dataclasses import dataclass

from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.inspection import Inspector
from robot_stack.datasets.study import Study


@dataclass(frozen=True)
class Merged:
    added: list[CatalogueEntry]
    already_there: int


def merge(study: Study, other: Study, listener: Listener) -> Merged:
    """Brings the demos that `other` keeps, with their present tags. A rerun brings what is still missing."""
    with study.paths.lock("merge"):
        ours, theirs = study.store.catalogue().entries, other.store.kept()
        present = {entry.id for entry in ours}
        settled = {entry.fingerprint for entry in ours if entry.status != "undone"}
        new = [entry for entry in theirs if entry.fingerprint not in settled]
        for entry in new:
            study.store.check_tags(entry.tags, entry.path)
        study.store.check_robots(entry.recorded.robot for entry in new)
        missing = [entry for entry in new if entry.id not in present]
        with closing(Inspector()) as inspector:
            for done, entry in enumerate(missing):
                listener(Progress(done, 2 * len(missing), f"Checking {entry.name}"))
                inspector.inspect(entry.path)
        if new:
            taggings = {entry.id: entry.tagging for entry in new if entry.tagging}
            ids, source = tuple(entry.id for entry in new), str(other.root.resolve())
            study.log.append(log.Added(how="merge", source=source, episodes=ids, taggings=taggings))
        for done, entry in enumerate(missing, len(missing)):
            listener(Progress(done, 2 * len(missing), f"Copying {entry.name}"))
            _copy(entry, study)
    return Merged(new, len(theirs) - len(new))


def _copy(entry: CatalogueEntry, study: Study) -> None:
    draft = study.paths.drafts / "merge.h5"
    draft.parent.mkdir(exist_ok=True)
    try:
        shutil.copyfile(entry.path, draft)
        study.store.adopt(draft, entry.id)
    finally:
        draft.unlink(missing_ok=True)
