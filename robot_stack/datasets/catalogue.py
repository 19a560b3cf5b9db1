"""A study's demos as they now stand: what was recorded, with what the log has decided since."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.index import EpisodeSummary
from robot_stack.datasets.info import Derivation

Status = Literal["kept", "rejected", "undone", "set_aside"]
"""Only a kept demo counts. An undone one came by a change that was taken back, or is an augmented one that
its source or a later one has outdated."""

SHORT_ID = 8


class Decisions:
    """The log's changes to episodes, played in order."""

    def __init__(self, events: Sequence[log.Event]) -> None:
        undone = {event.of for event in events if isinstance(event, log.Undone)}
        self.in_force: list[log.Change] = []
        self.taggings: dict[str, log.Tagging] = {}
        self.arrivals: dict[str, int] = {}
        """Higher for an episode that was added later."""
        self._standings: dict[str, tuple[int, Status, str]] = {}
        self._turns = itertools.count()
        for change in (event for event in events if isinstance(event, log.Change)):
            if change.id not in undone:
                self.in_force.append(change)
                self.taggings |= change.taggings
                if isinstance(change, log.Added):
                    self.arrivals |= dict.fromkeys(change.episodes, len(self.in_force))
                if isinstance(change, log.Rejected):
                    self._set(change.episodes, "rejected", change.reason)
                elif isinstance(change, log.Added | log.Restored):
                    self._set(change.episodes, "kept", "")
            elif isinstance(change, log.Added):
                self._set(change.episodes, "undone", f"its {change.how} was undone")
            elif isinstance(change, log.Restored):
                self._set(change.from_set_aside, "undone", "its restore was undone")

    def standing(self, episode_id: str) -> tuple[Status, str]:
        """Its status, and the reason for it."""
        by_name = self._standings.get(episode_id[:SHORT_ID], (-1, "kept", ""))
        return max(self._standings.get(episode_id, by_name), by_name)[1:]

    def id_of(self, path: Path) -> str:
        """For a file that cannot be read. Its name has the start of its id, which a decision may go by."""
        short_id = path.stem[-SHORT_ID:]
        return next((known for known in self._standings if known[:SHORT_ID] == short_id != known), short_id)

    def _set(self, episodes: Iterable[str], status: Status, reason: str) -> None:
        self._standings |= dict.fromkeys(episodes, (next(self._turns), status, reason))


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    folder: Path
    file: str
    recorded: EpisodeSummary
    status: Status
    reason: str
    tagging: log.Tagging | None

    @property
    def path(self) -> Path:
        return self.folder / self.file

    @property
    def name(self) -> str:
        return self.file.removesuffix(".h5")

    @property
    def id(self) -> str:
        return self.recorded.id

    @property
    def index(self) -> int:
        return self.recorded.index

    @property
    def fingerprint(self) -> str:
        return self.recorded.fingerprint

    @property
    def tags(self) -> dict[str, str]:
        return (self.tagging or self.recorded).tags

    @property
    def instruction(self) -> str:
        return (self.tagging or self.recorded).instruction

    @property
    def camera(self) -> str:
        return (self.tagging or self.recorded).camera

    @property
    def derivation(self) -> Derivation | None:
        return self.recorded.derivation

    def open(self, target_factor: str | None = None) -> EpisodeFile:
        """With the tags that it has now."""
        episode = EpisodeFile.open(self.path)
        if self.tagging is None:
            return episode
        scene, target = episode.info.scene, self.tags.get(target_factor or "")
        if scene is not None and target in scene.objects:
            scene = scene.model_copy(update={"target": target})
        return replace(episode, info=episode.info.model_copy(update={**dict(self.tagging), "scene": scene}))


@dataclass(frozen=True)
class Unreadable:
    path: Path
    id: str
    error: RobotStackError
    status: Status

    @property
    def name(self) -> str:
        return self.path.stem


@dataclass(frozen=True)
class Catalogue:
    entries: list[CatalogueEntry]
    unreadable: list[Unreadable]

    @classmethod
    def of(
        cls,
        folder: Path,
        summaries: Mapping[str, EpisodeSummary | RobotStackError],
        decisions: Decisions | None,
    ) -> "Catalogue":
        """With no `decisions`, the folder holds takes that were set aside."""
        entries, unreadable = [], []
        for file, found in summaries.items():
            if isinstance(found, RobotStackError):
                known_id = (decisions or Decisions([])).id_of(folder / file)
                status = decisions.standing(known_id)[0] if decisions else "set_aside"
                unreadable.append(Unreadable(folder / file, known_id, found, status))
            elif decisions is None:
                reason = found.set_aside or "its run ended while it was being saved"
                entries.append(CatalogueEntry(folder, file, found, "set_aside", reason, None))
            else:
                tagging = decisions.taggings.get(found.id)
                entries.append(CatalogueEntry(folder, file, found, *decisions.standing(found.id), tagging))
        return cls(_with_outdated(entries, decisions) if decisions else entries, unreadable)

    @property
    def kept(self) -> list[CatalogueEntry]:
        return [entry for entry in self.entries if entry.status == "kept"]

    def copies(self) -> list[InputError]:
        firsts: dict[str, CatalogueEntry] = {}
        return [
            InputError(f"{entry.path} is a copy of {first.file} and would count twice; remove or reject one.")
            for entry in self.kept
            if (first := firsts.setdefault(entry.fingerprint, entry)) is not entry
        ]


def _with_outdated(entries: list[CatalogueEntry], decisions: Decisions) -> list[CatalogueEntry]:
    """An augmented episode stands and falls with its source, and gives way to a later one of its kind."""
    derived = [(each, each.derivation) for each in entries if each.derivation and each.status != "undone"]
    if not derived:
        return entries
    sources = {entry.id: entry for entry in entries}
    reasons, kinds = {}, set()
    for entry, made in sorted(derived, key=lambda pair: -decisions.arrivals.get(pair[0].id, -1)):
        source = sources.get(made.source)
        kind = made.source, made.method, frozenset(entry.recorded.tags.items())
        if entry.status == "rejected":  # The one before it was worse, or it would not have been made.
            kinds.add(kind)
        elif source and source.status != "kept":
            reasons[entry.file] = f"its source {source.name} does not count"
        elif source and (source.tags, source.instruction) != (made.source_tags, made.source_instruction):
            reasons[entry.file] = f"its source {source.name} was retagged"
        elif kind in kinds:
            reasons[entry.file] = "it was made again with other options"
        else:
            kinds.add(kind)
    return [
        replace(each, status="undone", reason=reasons[each.file]) if each.file in reasons else each
        for each in entries
    ]
