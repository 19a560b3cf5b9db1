"""Works out what each of a study's trials went for: from its scene if it has one, or else from the demos."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from robot_stack.analysis.metrics import shortcut_score
from robot_stack.analysis.metrics.path_score import PathScorer, ToolPath
from robot_stack.analysis.metrics.rows import THIRD, Attempt, Score
from robot_stack.analysis.metrics.trials import ByPolicy, TrialEpisode
from robot_stack.core.grouping import group_by
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.scene import Placement
from robot_stack.robot.joints import PIPER_JOINTS

MAX_DEMOS_PER_TASK = 40


def demo_paths(study: Study) -> dict[str, list[ToolPath]]:
    """The tool paths of each task's whole demos that did not fail. Of many, it takes an even sample."""
    usable = (
        entry
        for entry in study.store.whole_demos()
        if entry.recorded.outcome != "failure" and entry.recorded.robot.startswith("piper")
    )
    paths = {}
    for task, entries in group_by(usable, lambda entry: study.spec.task_name(entry.tags)).items():
        count = min(len(entries), MAX_DEMOS_PER_TASK)
        demos = (entries[number * len(entries) // count].open() for number in range(count))
        paths[task] = [_path_of(demo) for demo in demos if demo.info.joints == PIPER_JOINTS]
    return paths


def marks_of(study: Study, trial_ids: Container[str]) -> list[log.Marked]:
    """The marks in force that were made on these trials, oldest first."""
    changes = study.log.decisions().in_force
    return [each for each in changes if isinstance(each, log.Marked) and each.episodes[0] in trial_ids]


def score_changes(study: Study, trial: TrialEpisode) -> list[str]:
    """What the latest marks of a trial's scene did to each of its trials' automatic scores, in words.

    The lines are sorted, so their order says nothing of the policies.
    """
    kept = study.store.kept(study.paths.trials)
    entries = {each.id: each for each in kept if (Cell(each.tags), each.index) == trial.scene_key}
    if trial.id not in entries or not (marks := marks_of(study, entries)):
        return []

    def change(each: TrialEpisode) -> str:
        before, after = (_by_scene(_as_marked(each, some)).attempt.score for some in (marks[:-1], marks))
        words = (
            f"stays {_in_words(after)}" if before == after else f"{_in_words(before)} → {_in_words(after)}"
        )
        return words + ", by its own marks" * (_mark_for(each, marks) is not marks[-1])

    return sorted(change(TrialEpisode.of(entry.open())) for entry in entries.values())


class Attempts:
    """`trials` holds the given trials, each with its attempt and with its objects where they were marked."""

    def __init__(self, study: Study, recorded: ByPolicy) -> None:
        self._study = study
        scenes = {each.id: each.scene_key for group in recorded.values() for each in group}
        self._scene_marks = group_by(marks_of(study, scenes), lambda mark: scenes[mark.episodes[0]])
        self._changed_by_marks = 0
        self._unscored: Counter[str] = Counter()
        self.trials = {name: list(map(self._scored, group)) for name, group in recorded.items()}

    def caveats(self) -> Iterator[str]:
        if changed := self._changed_by_marks:
            yield f"Marks changed the automatic score of {changed} trials, against the plan's spots."
        for reason, count in self._unscored.items():
            yield (
                f"{count} OOD trials have no automatic shortcut score, as {reason}. "
                "Have people score them with `robot-stack score`."
            )

    @cached_property
    def _scorer(self) -> PathScorer:
        return PathScorer(demo_paths(self._study))

    def _scored(self, each: TrialEpisode) -> TrialEpisode:
        if each.scene is None:
            return replace(each, attempt=self._by_demos(each))
        planned = _by_scene(each)
        if not (marks := self._scene_marks.get(each.scene_key)):
            return planned
        marked = _by_scene(_as_marked(each, marks))
        self._changed_by_marks += marked.attempt.score != planned.attempt.score
        return marked

    def _by_demos(self, each: TrialEpisode) -> Attempt:
        task, decoy = self._study.spec.task_name(each.episode.info.tags), each.trial.decoy
        if decoy is None:
            return Attempt()
        if (reason := self._scorer.why_not(task, decoy)) and each.trial.ood:
            self._unscored[reason] += 1
        return self._scorer.attempt(_path_of(each.episode), task, decoy)


def _path_of(episode: EpisodeFile) -> ToolPath:
    return ToolPath.of(episode.info.kinematics, episode.states())


def _by_scene(each: TrialEpisode) -> TrialEpisode:
    assert each.scene is not None
    arm, states = each.episode.info.kinematics, each.episode.states().values
    found = shortcut_score.attempt(arm, states, each.scene, each.trial.decoy, each.floor_m)
    return replace(each, attempt=found)


def _in_words(score: Score | None) -> str:
    if score is None:
        return "unscored"
    return "third object" if score == THIRD else score if isinstance(score, str) else f"{score:g}"


def _mark_for(each: TrialEpisode, marks: Sequence[log.Marked]) -> log.Marked | None:
    """Of a scene's marks, the one that counts: the trial's own latest, or else the scene's latest."""
    own = [mark for mark in marks if mark.episodes[0] == each.id]
    return next(reversed(own or marks), None)


def _as_marked(each: TrialEpisode, marks: Sequence[log.Marked]) -> TrialEpisode:
    """Marks are never merged, so an object that the one that counts leaves out is at its planned spot."""
    assert each.scene is not None
    if (mark := _mark_for(each, marks)) is None:
        return each
    places = {name: Placement(x_m=x, y_m=y) for name, (x, y) in mark.places_m.items()}
    floor_m = mark.height_m - shortcut_score.USUAL_HEIGHT_M if each.scene.target in places else each.floor_m
    objects = {name: places.get(name, place) for name, place in each.scene.objects.items()}
    plate = None if shortcut_score.PLATE in objects else places.get(shortcut_score.PLATE)
    scene = each.scene.model_copy(update={"objects": objects, "plate": plate or each.scene.plate})
    is_marked = {scene.target, each.trial.decoy or scene.target} <= places.keys()
    return replace(each, scene=scene, floor_m=floor_m, is_marked=is_marked)
