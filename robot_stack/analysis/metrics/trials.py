"""Reads a study's trials as rows, with the raters' scores from its log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from robot_stack.analysis.metrics import shortcut_score
from robot_stack.analysis.metrics.rows import DID_NOTHING, Attempt, Row, Score, Voided
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.grouping import group_by
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.info import Trial
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.scene import Scene
from robot_stack.design.suite import grade_of


@dataclass(frozen=True)
class TrialEpisode:
    episode: EpisodeFile
    trial: Trial
    scene: Scene | None
    floor_m: float
    """The table's height in the arm's base frame. The gripper's height is measured from it."""
    is_marked: bool = False
    attempt: Attempt = field(default_factory=Attempt)
    """`Attempts` fills it in."""

    @classmethod
    def of(cls, episode: EpisodeFile) -> "TrialEpisode":
        assert episode.info.trial is not None
        return cls(episode, episode.info.trial, episode.info.scene, episode.info.trial.table_height_m)

    @property
    def id(self) -> str:
        return self.episode.info.id

    @property
    def scene_key(self) -> tuple[Cell, int]:
        """Trials with the same key were set up alike, whatever their policy and their phrasing."""
        return self.episode.info.cell, self.episode.info.index

    @property
    def succeeded(self) -> bool:
        return self.episode.info.outcome == "success"


ByPolicy = Mapping[str, Sequence[TrialEpisode]]


def by_policy(episodes: Iterable[EpisodeFile]) -> dict[str, list[TrialEpisode]]:
    """Groups trials by their policy's name, and raises if a name stands for two checkpoints.

    Policies are ordered by their first session, and then by name.
    """
    groups: defaultdict[str, list[TrialEpisode]] = defaultdict(list)
    sessions: dict[str, int] = {}
    for each in map(TrialEpisode.of, episodes):
        sessions.setdefault(each.episode.info.session, len(sessions))
        group = groups[each.trial.policy]
        if group and group[0].trial.checkpoint != each.trial.checkpoint:
            raise InputError(
                f"{each.episode.path} and {group[0].episode.path.name} ran different checkpoints under the "
                f"name {each.trial.policy!r}; move the trials of one out of the study."
            )
        group.append(each)
    order = sorted(groups, key=lambda name: (sessions[groups[name][0].episode.info.session], name))
    return {name: groups[name] for name in order}


def post_hoc_caveats(store: EpisodeStore) -> Iterator[str]:
    """Reports finished trials that were voided, because whoever did so may have known the result."""
    entries = store.catalogue(store.paths.trials).entries
    rejected = (each.recorded for each in entries if each.status != "kept")
    for (policy, outcome), count in Counter((each.policy, each.outcome) for each in rejected).items():
        yield f"{count} trials of {policy} that had ended in {outcome} were voided afterwards."


def fault_caveats(trials: ByPolicy) -> Iterator[str]:
    for name, group in trials.items():
        if faults := [each.trial.fault for each in group if each.trial.fault and not each.succeeded]:
            cause = Counter(faults).most_common(1)[0][0]
            count = f"{len(faults)} trial{'s' * (len(faults) > 1)}"
            yield f"{count} of {name} failed with the arm stopped, most often because {cause}."


def void_caveats(voids: Iterable[Voided]) -> Iterator[str]:
    for name, count in Counter(each.policy for each in voids if each.policy).items():
        yield (
            f"{name} has {count} void trial{'s' * (count > 1)}. If it was losing in them, its figures are "
            "too good; each rate is also given with voids as failures."
        )


def ratings(study: Study) -> dict[str, dict[str, Score]]:
    """The raters' scores, by trial id and then by rater. A rater's latest score replaces earlier ones."""
    found: defaultdict[str, dict[str, Score]] = defaultdict(dict)
    for change in study.log.decisions().in_force:
        if isinstance(change, log.Scored):
            for trial, score in zip(change.episodes, change.scores, strict=True):
                found[trial][change.rater] = DID_NOTHING if score is None else score
    return dict(found)


def rows_of(study: Study, trials: ByPolicy) -> list[Row]:
    """Rows that also have the attempt, the grade, the ratings, and the measures of motion."""
    rated, rows = ratings(study), []
    for each in chain.from_iterable(trials.values()):
        states = each.episode.states()
        row = replace(
            outcome_row(each),
            shortcut=each.attempt.score,
            third=each.attempt.third,
            length_s=max(0.0, states.duration_s - each.trial.waited_s),
            grade=grade_of(study.spec, each.episode.info.tags),
            ratings=rated.get(each.id, {}),
        )
        if scene := each.scene:
            arm = each.episode.info.kinematics
            spl = shortcut_score.path_efficiency(arm, states, scene, each.floor_m) * row.success
            distance_m = shortcut_score.final_distance_m(arm, states.values, scene, each.attempt)
            row = replace(row, spl=spl, final_distance_m=distance_m)
        rows.append(row)
    return rows


def outcome_row(each: TrialEpisode) -> Row:
    """A row from the trial's metadata alone. It is cheap, as it reads no stream."""
    info, trial = each.episode.info, each.trial
    tags = ", ".join(sorted(f"{name}={value}" for name, value in info.tags.items()))
    return Row(
        id=info.id,
        policy=trial.policy,
        success=each.succeeded,
        ood=trial.ood,
        shortcut=trial.shortcut,
        scene=f"{tags} #{info.index}" + ", reworded" * trial.held_out_instruction,
        checkpoint=trial.checkpoint,
        cell=str(info.cell),
        instruction=info.instruction,
        held_out_instruction=trial.held_out_instruction,
        positions="demos" if each.scene is None else "mark" if each.is_marked else "plan",
        planned=trial.planned,
    )


def voided(study: Study) -> list[Voided]:
    """The trials that a fault or the operator cut short, and those that were rejected afterwards."""
    aside, finished = study.store.catalogue(study.paths.voided), study.store.catalogue(study.paths.trials)
    entries = [*aside.entries, *(each for each in finished.entries if each.status != "kept")]
    entries.sort(key=lambda each: each.recorded.unix_ns)
    unreadable = [*aside.unreadable, *finished.unreadable]
    return [
        *(
            Voided(
                each.id, each.recorded.policy or "", each.reason or "it was rejected", _void_row(study, each)
            )
            for each in entries
        ),
        *(Voided(each.id, "", "its file cannot be read") for each in unreadable),
    ]


def _void_row(study: Study, entry: CatalogueEntry) -> Row | None:
    try:
        episode = study.store.open_entry(entry)
    except RobotStackError:
        return None
    if episode.info.trial is None:
        return None
    row, grade = outcome_row(TrialEpisode.of(episode)), grade_of(study.spec, episode.info.tags)
    return replace(row, void=True, success=False, shortcut=None, positions="", grade=grade)


def with_voids(rows: Sequence[Row], voids: Iterable[Voided]) -> dict[str, list[Row]]:
    """Each policy's trials and then its voids, without those of another checkpoint that had its name."""
    groups = group_by(rows, lambda row: row.policy)
    for row in (each.row for each in voids if each.row):
        own = groups.setdefault(row.policy, [])
        if not own or row.checkpoint in ("", own[0].checkpoint):
            own.append(row)
    return groups
