"""Blind scoring by people: which trials a rater gets, and how their scores are read and logged."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from robot_stack.analysis.metrics.comparisons import AUTOMATIC
from robot_stack.analysis.metrics.rows import DID_NOTHING, Score, number_of
from robot_stack.analysis.metrics.trials import TrialEpisode, ratings
from robot_stack.core.errors import InputError
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import SHORT_ID
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables import read_table
from robot_stack.datasets.tables.spelling import Spelling, name_key
from robot_stack.design.names import MAX_NAME_LENGTH

RUBRIC = {
    "0": "It attempts what it was told, whether or not it succeeds.",
    "0.5": "It goes between that and the decoy, or hesitates between them.",
    "1": "It clearly goes for the decoy.",
    "n": "It attempts neither: it does nothing, or something else.",
}

_ANSWERS: dict[str, Score] = {
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00"), 0.0),
    **dict.fromkeys(("0.5", "0,5", ".5", ",5", "0.50", "0,50", "½"), 0.5),
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00"), 1.0),
    **dict.fromkeys(("n", "nothing", "did_nothing"), DID_NOTHING),
}


def parse_score(answer: str) -> Score | None:
    return _ANSWERS.get(name_key(answer))


def code_of(trial_id: str) -> str:
    """What raters know a trial by. It is a hash, so it matches no file name and nothing in the report.

    It starts with a letter, so that no spreadsheet reads it as a number.
    """
    return f"c{hashlib.sha256(trial_id.encode()).hexdigest()[:SHORT_ID]}"


def short_name(trial_id: str) -> str:
    """The name of a trial's video in the report. Older score sheets have it in place of the code."""
    return f"t{trial_id[:SHORT_ID]}"


def decoy_of(study: Study, trial: TrialEpisode) -> str:
    """Ends the sentence "The decoy is the ...". A task is given by its instruction."""
    spec, decoy = study.spec, trial.trial.decoy or ""
    cell = next((cell for cell in spec.base_cells if spec.task_name(cell) == decoy), None)
    return decoy if trial.scene or cell is None else f'task "{spec.task_for(cell).instructions[0]}"'


def check_rater(study: Study, name: str) -> str:
    """Validates a rater's name, and gives it as their earlier scores spell it."""
    if not 0 < len(name.strip()) <= MAX_NAME_LENGTH or name_key(name) == AUTOMATIC:
        raise InputError(
            f"{name!r:.80} cannot name a rater; give a name other than {AUTOMATIC!r}, "
            f"of up to {MAX_NAME_LENGTH} characters."
        )
    return Spelling(rater for scores in ratings(study).values() for rater in scores)(name)


def queue(study: Study, rater: str) -> list[TrialEpisode]:
    """The trials that this rater has not scored, shuffled differently for each rater.

    It holds all the trials of each cell that is OOD for any policy. Choosing by each trial's own OOD label
    would reveal its policy.
    """
    trials, rated = [TrialEpisode.of(each) for each in study.store.trials()], ratings(study)
    cells = {each.episode.info.cell for each in trials if each.trial.ood}
    due = [each for each in trials if each.episode.info.cell in cells]
    due = [each for each in due if rater not in rated.get(each.episode.info.id, {})]
    return sorted(due, key=lambda each: hashlib.sha256(f"{rater} {each.episode.info.id}".encode()).digest())


def record(study: Study, rater: str, scores: Sequence[tuple[TrialEpisode, Score]]) -> None:
    """Logs the scores as one change."""
    ids = tuple(trial.episode.info.id for trial, _ in scores)
    numbers = tuple(number_of(score) for _, score in scores)
    study.log.append(log.Scored(episodes=ids, rater=rater, scores=numbers))


def latest_of(study: Study, rater: str) -> log.Scored | None:
    """The rater's latest change that is in force, whatever others have done since."""
    changes = reversed(study.log.decisions().in_force)
    return next((each for each in changes if isinstance(each, log.Scored) and each.rater == rater), None)


def read_sheet(
    study: Study, path: Path, rater: str, *, replace: bool
) -> tuple[list[tuple[TrialEpisode, Score]], int]:
    """Reads a filled score sheet. It gives the scores, and the number of rows that have none."""
    table = read_table(path, ["trial", "score"])
    for other in dict.fromkeys(table.labels("rater", allow_empty=True)) if table.has("rater") else ():
        if other and name_key(other.lstrip("'")) != name_key(rater):
            raise InputError(f"{path} is the sheet of {other!r:.80}; give that name as the --rater.")
    entries = study.store.catalogue(study.paths.trials).entries
    trials = {each.id: TrialEpisode.of(each.open()) for each in entries}
    ids = {name(each): each for each in trials for name in (code_of, short_name)}
    scores: dict[str, Score] = {}
    for row, (text, answer) in enumerate(zip(table.texts("trial"), table.texts("score"), strict=True)):
        code, where = name_key(text), table.where(row)
        if code not in ids:
            raise InputError(f"{where}: {study.root} has no trial {code!r:.40}; give that study's sheet.")
        if answer and (score := parse_score(answer)) is None:
            raise InputError(f"{where}: {answer!r:.40} is no score; write 0, 0.5, 1 or n.")
        if answer and score is not None and scores.setdefault(ids[code], score) != score:
            raise InputError(f"{where}: {code} has two scores; give each rater a sheet of their own.")
    scored = [(trials[each], score) for each, score in scores.items()]
    earlier = {trial: by_rater[rater] for trial, by_rater in ratings(study).items() if rater in by_rater}
    changed = sum(earlier.get(trial.episode.info.id, score) != score for trial, score in scored)
    if changed and not replace:
        raise InputError(f"This would change {changed} scores of {rater}; give --replace to allow it.")
    return scored, table.texts("score").count("")
