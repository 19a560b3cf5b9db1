"""Deletes the episodes that do not count, and says what a study's disk space is used for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry, Unreadable
from robot_stack.datasets.study import Study

_WRITERS = ("collect", "import", "merge", "augment", "archive")
_KINDS = {
    "episodes": "demos",
    "trials": "trials",
    "voided": "trials",
    "set-aside": "set aside",
    "checkpoints": "checkpoints",
    "reports": "reports",
    "drafts": "drafts",
    "logs": "logs",
    ".cache": "cache",
}


@dataclass(frozen=True, slots=True)
class Prunable:
    episode: CatalogueEntry | Unreadable
    size: int
    """In bytes."""

    @property
    def reason(self) -> str:
        return self.episode.reason if isinstance(self.episode, CatalogueEntry) else "it cannot be read"


def prunable(study: Study, *, undone: bool = False) -> list[Prunable]:
    """The rejected and set-aside episodes, and the augmented ones that would count again without those.

    Trials are never among them, because the report must count those that were voided. Each episode comes
    before those that keep it from counting, so that deleting them in this order can stop anywhere.
    """
    demos, aside = study.store.catalogue(), study.store.catalogue(study.paths.set_aside)
    statuses = ("rejected", "undone") if undone else ("rejected",)
    chosen = [each for each in demos.entries if each.status in statuses and not each.recorded.policy]
    damaged = [each for each in demos.unreadable if each.status in statuses]
    ids = {each.id for each in chosen} | {each.id for each in damaged}
    versions = {each.version_key for each in chosen if each.derivation}
    dependents = [
        each
        for each in demos.entries
        if each.derivation and each.status == "undone" and each.id not in ids
        if each.derivation.source in ids or each.version_key in versions
    ]
    chosen.sort(key=lambda each: (each.derivation is None, each.status == "rejected"))
    # A restore that was killed has logged the episode, and has not yet moved it.
    restores = (each for each in study.log.decisions().in_force if isinstance(each, log.Restored))
    restored = {episode for change in restores for episode in change.from_set_aside}
    left = [each for each in aside.entries if each.id not in restored]
    found: list[CatalogueEntry | Unreadable] = [*dependents, *chosen, *damaged, *left, *aside.unreadable]
    return [Prunable(each, _size(each.path)) for each in found if not each.path.is_dir()]


def prune(study: Study, listener: Listener, *, undone: bool = False) -> list[Prunable]:
    """Deletes what is `prunable`, and returns it. The log has it first, so that no gap is unexplained."""
    with study.paths.lock_all(*_WRITERS, "curation"):
        found = prunable(study, undone=undone)
        if found:
            study.log.append(_entry(found))
        for done, each in enumerate(found, 1):
            each.episode.path.unlink(missing_ok=True)
            listener(Progress(done, len(found), each.episode.name))
        for folder in {each.episode.path.parent for each in found}:
            files.sync(folder)
    return found


def disk_use(study: Study) -> dict[str, tuple[int, int]]:
    """The number of files and of bytes of each kind, largest first."""
    demos = study.store.catalogue()
    kinds = {each.file: "augmented" for each in demos.kept if each.derivation}
    kinds |= {each.file: each.status for each in demos.entries if each.status != "kept"}
    kinds |= {each.path.name: each.status for each in demos.unreadable if each.status != "kept"}
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for top in study.root.iterdir():
        for path in _files_in(top):
            kind = (top == study.paths.episodes and kinds.get(path.name)) or _KINDS.get(top.name, "other")
            counts[kind] += 1
            sizes[kind] += _size(path)
    return {kind: (counts[kind], size) for kind, size in sizes.most_common()}


def _entry(found: Sequence[Prunable]) -> log.Pruned:
    episodes = [each.episode for each in found]
    return log.Pruned(
        files={f"{each.path.parent.name}/{each.path.name}": each.id for each in episodes},
        fingerprints={
            each.id: each.fingerprint
            for each in episodes
            if isinstance(each, CatalogueEntry) and each.status == "rejected"
        },
    )


def _files_in(path: Path) -> Iterator[Path]:
    return (each for each in (path.rglob("*") if path.is_dir() else [path]) if each.is_file())


def _size(path: Path) -> int:
    with suppress(OSError):  # A running session moves its files.
        return path.stat().st_size
    return 0
