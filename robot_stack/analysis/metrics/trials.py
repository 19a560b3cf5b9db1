"""Reads a study's trials as rows, with the marks and the raters' scores from its log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from robot_stack.analysis.metrics import shortcut_score
from robot_stack.analysis.metrics.rows import DID_NOTHING, Row, Score, Voided
from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.info import Trial
from robot_stack.datasets.study import Study
from robot_stack.datasets.study_log import StudyLog
from robot_stack.design.scene import Placement, Scene
from robot_stack.design.suite import grade_of


@dataclass(frozen=True)
class TrialEpisode:
    episode: EpisodeFile
    trial: Trial
    scene: Scene
    floor_m: float
    """The table's height in the arm's base frame. The gripper's height is measured from it."""
    is_marked: bool = False

    @classmethod
    def of(cls, episode: EpisodeFile) -> "TrialEpisode":
        assert episode.info.trial is not None
        assert episode.info.scene is not None
        return cls(episode, episode.info.trial, episode.info.scene, episode.info.trial.table_height_m)

    @property
    def succeeded(self) -> bool:
        return self.episode.info.outcome == "success"


_ByPolicy = Mapping[str, Sequence[TrialEpisode]]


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


def rescored_by_marks(study_log: StudyLog, trials: _ByPolicy) -> dict[str, list[TrialEpisode]]:
    """Scores trials again from marked positions: a trial's own, or else those of a trial of its scene."""
    slots = {each.episode.info.id: each.episode.info.slot for group in trials.values() for each in group}
    changes = study_log.decisions().in_force
    marks = [each for each in changes if isinstance(each, log.Marked) and each.episodes[0] in slots]
    own = group_by(marks, lambda mark: mark.episodes[0])
    shared = group_by(marks, lambda mark: slots[mark.episodes[0]])

    def rescored(each: TrialEpisode) -> TrialEpisode:
        return _rescored(each, shared.get(each.episode.info.slot, []) + own.get(each.episode.info.id, []))

    return {name: list(map(rescored, group)) for name, group in trials.items()}


def post_hoc_caveats(store: EpisodeStore, recorded: _ByPolicy, rescored: _ByPolicy) -> Iterator[str]:
    """Reports changes made to finished trials, because whoever made them may have known the result."""
    pairs = (pair for name in recorded for pair in zip(recorded[name], rescored[name], strict=True))
    if changed := sum(before.trial.shortcut != after.trial.shortcut for before, after in pairs):
        yield f"Marks changed the automatic score of {changed} trials, against that from the plan's spots."
    entries = store.catalogue(store.paths.trials).entries
    rejected = (each.recorded for each in entries if each.status != "kept")
    for (policy, outcome), count in Counter((each.policy, each.outcome) for each in rejected).items():
        yield f"{count} trials of {policy} that had ended in {outcome} were voided afterwards."


def ratings(study: Study) -> dict[str, dict[str, Score]]:
    """The raters' scores, by trial id and then by rater. A rater's latest score replaces earlier ones."""
    found: defaultdict[str, dict[str, Score]] = defaultdict(dict)
    for change in study.log.decisions().in_force:
        if isinstance(change, log.Scored):
            for trial, score in zip(change.episodes, change.scores, strict=True):
                found[trial][change.rater] = DID_NOTHING if score is None else score
    return dict(found)


def rows_of(study: Study, trials: _ByPolicy) -> list[Row]:
    """Rows that also have the grade, the ratings, and the measures of motion from the joint states."""
    rated, rows = ratings(study), []
    for each in chain.from_iterable(trials.values()):
        row, states, decoy = outcome_row(each), each.episode.states(), each.trial.decoy
        did_nothing = shortcut_score.attempt(states.values, each.scene, decoy, each.floor_m) is None
        measured = replace(
            row,
            shortcut=DID_NOTHING if did_nothing else row.shortcut,
            spl=shortcut_score.path_efficiency(states, each.scene, each.floor_m) * row.success,
            final_distance_m=shortcut_score.final_distance_m(states.values, each.scene, decoy, each.floor_m),
            length_s=max(0.0, states.duration_s - each.trial.waited_s),
            grade=grade_of(study.spec, each.episode.info.tags),
            ratings=rated.get(row.id, {}),
        )
        rows.append(measured)
    return rows


def outcome_row(each: TrialEpisode) -> Row:
    """A row from the trial's metadata alone. It is cheap, as it reads no stream."""
    info, trial = each.episode.info, each.trial
    return Row(
        id=info.id,
        policy=trial.policy,
        success=each.succeeded,
        ood=trial.ood,
        shortcut=trial.shortcut,
        scene=f"{', '.join(sorted(f'{name}={value}' for name, value in info.tags.items()))} #{info.index}",
        checkpoint=trial.checkpoint,
        cell=str(info.cell),
        instruction=info.instruction,
        positions="mark" if each.is_marked else "plan",
    )


def voided(study: Study) -> list[Voided]:
    """The trials that a fault or the operator cut short, and those that were rejected afterwards."""
    aside, finished = study.store.catalogue(study.paths.voided), study.store.catalogue(study.paths.trials)
    entries = [*aside.entries, *(each for each in finished.entries if each.status != "kept")]
    entries.sort(key=lambda each: each.recorded.unix_ns)
    unreadable = [*aside.unreadable, *finished.unreadable]
    return [
        *(Voided(each.id, each.recorded.policy or "", each.reason or "it was rejected") for each in entries),
        *(Voided(each.id, "", "its file cannot be read") for each in unreadable),
    ]


def _rescored(each: TrialEpisode, marks: Sequence[log.Marked]) -> TrialEpisode:
    if not marks:
        return each
    places = {name: Placement(x_m=x, y_m=y) for mark in marks for name, (x, y) in mark.places_m.items()}
    heights_m = [mark.height_m for mark in marks if each.scene.target in mark.places_m]
    floor_m = heights_m[-1] - shortcut_score.USUAL_HEIGHT_M if heights_m else each.floor_m
    objects = {name: places.get(name, place) for name, place in each.scene.objects.items()}
    plate = None if shortcut_score.PLATE in objects else places.get(shortcut_score.PLATE)
    scene = each.scene.model_copy(update={"objects": objects, "plate": plate or each.scene.plate})
    score = shortcut_score.shortcut_score(each.episode.states().values, scene, each.trial.decoy, floor_m)
    is_marked = {scene.target, each.trial.decoy or scene.target} <= places.keys()
    trial = each.trial.model_copy(update={"shortcut": score})
    return TrialEpisode(each.episode, trial, scene, floor_m, is_marked)
