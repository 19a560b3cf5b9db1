"""The current state of a study's episodes: what was recorded, with the log's later changes applied."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.index import EpisodeSummary, episode_number, summaries
from robot_stack.datasets.info import Derivation, EpisodeInfo
from robot_stack.datasets.quality_check import doubt_flaws, restored_flaws
from robot_stack.datasets.renames import Renames
from robot_stack.design.spec import QualityLimits

Status = Literal["kept", "rejected", "undone", "set_aside"]
"""Only a kept demo counts. An undone one came from an undone import or merge, or is outdated augmentation."""

SHORT_ID = 8
_UNSAVED = "its run ended while it was being saved"


class Decisions:
    """The result of applying the log's changes in order: each episode's status and tags."""

    def __init__(self, events: Sequence[log.Event], renames: Renames | None = None) -> None:
        """Values get their present names, or those that `renames` gives them."""
        self.renames = Renames.of(events) if renames is None else renames
        undone = {event.of for event in events if isinstance(event, log.Undone)}
        self.in_force: list[log.Change] = []
        self.taggings: dict[str, log.Tagging] = {}
        self.spans: dict[str, log.Span] = {}
        """By episode id, the part of it that is left after trimming."""
        self._prunings = [event for event in events if isinstance(event, log.Pruned)]
        self.pruned = {episode for each in self._prunings for episode in each.files.values()}
        """The ids of the episodes that `prune` set out to delete."""
        self.added_order: dict[str, int] = {}
        """By episode id. The number is higher for an episode that was added later."""
        doubted = (event for event in events if isinstance(event, log.Doubted))
        self.doubts = {episode: event.cause for event in doubted for episode in event.episodes}
        """By episode id, why the arm's angles may be false in it."""
        self._statuses: dict[str, tuple[int, Status, str]] = {}
        self._sequence = itertools.count()
        for change in (event for event in events if isinstance(event, log.Change)):
            if change.id not in undone:
                self.in_force.append(self.renames.mark(change) if isinstance(change, log.Marked) else change)
                self.taggings |= {name: self.renames.tagging(each) for name, each in change.taggings.items()}
                if isinstance(change, log.Trimmed | log.Added):
                    self.spans |= change.spans
                if isinstance(change, log.Added):
                    self.added_order |= dict.fromkeys(change.episodes, len(self.in_force))
                if isinstance(change, log.Rejected):
                    self._set(change.episodes, "rejected", change.reason)
                elif isinstance(change, log.Added | log.Restored):
                    self._set(change.episodes, "kept", "")
            elif isinstance(change, log.Added):
                self._set(change.episodes, "undone", f"its {change.how} was undone")
            elif isinstance(change, log.Restored):
                self._set(change.from_set_aside, "undone", "its restore was undone")

    @property
    def latest_edit(self) -> log.Change | None:
        """The latest change in force, leaving out scores and marks."""
        return next((change for change in reversed(self.in_force) if change.is_edit), None)

    def status_of(self, episode_id: str) -> tuple[Status, str]:
        """The episode's status, and the reason for it."""
        by_name = self._statuses.get(episode_id[:SHORT_ID], (-1, "kept", ""))
        return max(self._statuses.get(episode_id, by_name), by_name)[1:]

    def doubt_of(self, episode: EpisodeSummary | EpisodeInfo) -> str | None:
        """An augmented episode has the angles of its source."""
        return self.doubts.get(episode.derivation.source if episode.derivation else episode.id)

    def span_of(self, episode: EpisodeSummary) -> log.Span | None:
        """An augmented episode has the stamps of its source, and so its trim."""
        return self.spans.get(episode.derivation.source if episode.derivation else episode.id)

    def pruned_numbers(self, folder: Path) -> set[int]:
        """The numbers of a folder's files that were pruned. They are never given out again."""
        paths = (Path(file) for each in self._prunings for file in each.files)
        numbers = (episode_number(path.name) for path in paths if path.parent.name == folder.name)
        return {number for number in numbers if number is not None}

    def pruned_rejects(self) -> dict[str, str]:
        """The fingerprint of each pruned demo that is still rejected, by its id."""
        pairs = (pair for each in self._prunings for pair in each.fingerprints.items())
        return {name: fingerprint for name, fingerprint in pairs if self.status_of(name)[0] == "rejected"}

    def id_of(self, path: Path) -> str:
        """The id of an unreadable file's episode, from the short id in its name."""
        short_id = path.stem[-SHORT_ID:]
        return next((known for known in self._statuses if known[:SHORT_ID] == short_id != known), short_id)

    def _set(self, episodes: Iterable[str], status: Status, reason: str) -> None:
        self._statuses |= dict.fromkeys(episodes, (next(self._sequence), status, reason))


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    folder: Path
    file: str
    recorded: EpisodeSummary
    """As its file has it, but with the present names of its values."""
    status: Status
    reason: str
    tagging: log.Tagging | None
    doubt: str | None = None
    """Why the arm's angles may be false in it."""
    span: log.Span | None = None
    """The part that is left, if it was trimmed."""
    renames: Renames = field(default_factory=Renames)

    @property
    def duration_s(self) -> float | None:
        return self.span.length_s if self.span else self.recorded.duration_s

    @property
    def version_key(self) -> object:
        """Augmented episodes with one key are versions of each other, of which only the latest counts."""
        made = self.derivation
        return made and (made.source, made.method, frozenset(self.recorded.tags.items()))

    @property
    def flaws(self) -> tuple[str, ...]:
        """What its quality check found, and its `later_flaws`. An episode with any is flawed."""
        return (*self.recorded.flaws, *self.later_flaws)

    @property
    def later_flaws(self) -> list[str]:
        """The flaws that come from the log: a doubt, or a restore after it was set aside."""
        restored_from = None if self.status == "set_aside" else self.recorded.set_aside
        return doubt_flaws(self.doubt) + restored_flaws(restored_from)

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

    def group_name(self, camera: str) -> str:
        """Where the file has this camera's stream. It opens the file only if a camera was renamed."""
        return self.open().group_name(camera) if self.renames.of_cameras else f"cameras/{camera}"

    def open(self, target_factor: str | None = None) -> EpisodeFile:
        """Opens the episode, with its current tags, names and trim in place of what was recorded."""
        episode = EpisodeFile.open(self.path)
        stored = episode.cameras() if self.renames.of_cameras else []
        episode = replace(
            episode,
            info=self.renames.info(episode.info),
            span_ns=(self.span.start_ns, self.span.end_ns) if self.span else None,
            stored_names={self.renames.camera(name): name for name in stored},
        )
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
    def read(
        cls, folder: Path, limits: QualityLimits, decisions: Decisions, *, set_aside: bool = False
    ) -> "Catalogue":
        """Applies `decisions` to a folder's episodes. Only doubts and renames apply to those `set_aside`."""
        entries, unreadable = [], []
        for file, found in summaries(folder, limits).items():
            if isinstance(found, RobotStackError):
                known_id = decisions.id_of(folder / file)
                status = "set_aside" if set_aside else decisions.status_of(known_id)[0]
                unreadable.append(Unreadable(folder / file, known_id, found, status))
                continue
            (status, reason), tagging = decisions.status_of(found.id), decisions.taggings.get(found.id)
            if set_aside:
                status, reason, tagging = "set_aside", found.set_aside or _UNSAVED, None
            renames, doubt, span = decisions.renames, decisions.doubt_of(found), decisions.span_of(found)
            recorded = renames.summary(found)
            entries.append(
                CatalogueEntry(folder, file, recorded, status, reason, tagging, doubt, span, renames)
            )
        return cls(entries if set_aside else _with_outdated(entries, decisions), unreadable)

    @property
    def kept(self) -> list[CatalogueEntry]:
        return [entry for entry in self.entries if entry.status == "kept"]


def _with_outdated(entries: list[CatalogueEntry], decisions: Decisions) -> list[CatalogueEntry]:
    """Marks an augmented episode as undone if its source was rejected or retagged, or it was made again."""
    derived = [(each, each.derivation) for each in entries if each.derivation and each.status != "undone"]
    if not derived:
        return entries
    sources = {entry.id: entry for entry in entries}
    reasons, kinds = {}, set()
    for entry, made in sorted(derived, key=lambda pair: -decisions.added_order.get(pair[0].id, -1)):
        source, kind = sources.get(made.source), entry.version_key
        if entry.status == "rejected":  # A rejected one still replaces its earlier versions.
            kinds.add(kind)
        elif source is None and made.source in decisions.pruned:
            reasons[entry.file] = "its source was pruned"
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
