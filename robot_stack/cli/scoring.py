"""The commands `power`, `mark` and `score`: how many trials to run, where objects stood, and human scores."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json, StudyFolder, open_study
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import ignore

if TYPE_CHECKING:
    from robot_stack.analysis.metrics.trials import TrialEpisode
    from robot_stack.datasets.study import Study

_Rate = Annotated[float, typer.Argument(metavar="RATE", help="A success rate that you expect.")]


def power(
    first: _Rate,
    second: _Rate,
    policies: Annotated[
        int, typer.Option(min=2, max=50, metavar="N", help="How many policies are compared.")
    ] = 2,
    as_json: Json = False,
) -> None:
    """Say how many trials tell two success rates apart."""
    from robot_stack.analysis.metrics import statistics

    if not (0 <= first <= 1 and 0 <= second <= 1) or first == second:
        raise InputError(f"{first} and {second} are not two different rates; give numbers from 0 to 1.")
    trials = statistics.trials_needed(first, second, policies * (policies - 1) // 2)
    if as_json:
        output.print_json({"trials": trials, "level": statistics.LEVEL, "power": statistics.POWER})
    else:
        print(
            f"To tell success rates of {first:g} and {second:g} apart, each policy needs "
            f"{trials or f'over {statistics.MAX_TRIALS}'} OOD trials (Fisher's exact test at the level "
            f"{statistics.LEVEL:g}, with {statistics.POWER:.0%} power)."
        )


def mark(
    folder: StudyFolder,
    name: Annotated[str, typer.Argument(metavar="TRIAL", help="Its number in trials/, or its id.")],
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=U,V", help="An object's centre pixel: across, then down. Repeatable."),
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="The default is the policy's.")] = None,
    height_m: Annotated[float, typer.Option(metavar="Z", help="The marks' height above the table.")] = 0.02,
) -> None:
    """Mark where the objects stood in a trial. With no --at, draw its first frame with pixel axes."""
    from robot_stack.analysis.metrics import attempts, marks
    from robot_stack.analysis.metrics.trials import TrialEpisode
    from robot_stack.analysis.report.score_sheets import marking_image
    from robot_stack.datasets import lookup

    if not -1 <= height_m <= 1:
        raise InputError(f"--height-m {height_m} is out of range; give metres, from -1 to 1.")
    study = open_study(folder)
    chosen = list(lookup.trials_named(study, [name]).values()) or lookup.readable(
        lookup.choose(study.store.catalogue(study.paths.trials), [name])
    )
    if len(chosen) > 1:
        raise InputError(f"{name!r:.80} stands for {len(chosen)} trials; give one.")
    trial = TrialEpisode.of(chosen[0].open())
    scene = marks.scene_of(trial.episode)
    camera, pixels = camera or trial.episode.info.camera, dict(map(_pixel, at or ()))
    height_m += trial.floor_m
    if pixels:
        marked = marks.mark(trial.episode, camera, pixels, height_m)
        study.log.append(marked)
        offsets_m = marks.offsets_m(scene, marked)
        output.print_table(
            ("Object", "Ahead, cm", "Left, cm", "From its spot, cm"),
            (
                (item, *(f"{100 * each:.1f}" for each in (*place, offsets_m[item])))
                for item, place in marked.places_m.items()
            ),
        )
        for change in attempts.score_changes(study, trial):
            print(f"Automatic score of a trial in this scene: {change}")
        for caution in marks.cautions(scene, marked):
            print(output.plain(f"Caution: {caution} `episodes undo` reverts this."))
    image = study.paths.reports / "marks" / f"{chosen[0].name}.png"
    write_atomically(image, marking_image(trial, camera, height_m, pixels))
    print(f"Image: {image}")


def score(
    folder: StudyFolder,
    rater: Annotated[str, typer.Option(metavar="NAME", help="The rater's name.")],
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="OUT", help="Write the videos and an empty score sheet to this folder."),
    ] = None,
    read: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Read the scores from a filled sheet.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let the sheet change this rater's scores.")
    ] = False,
) -> None:
    """Score the trials' videos by the paper's rubric, without knowing the policy."""
    from robot_stack.analysis.metrics import rating

    if sheet and read:
        raise InputError("--sheet writes a sheet and --read reads one; give one of them.")
    study = open_study(folder)
    rater = rating.check_rater(study, rater)
    if read:
        scores, empty = rating.read_sheet(study, read, rater, replace=replace)
        if scores:
            rating.record(study, rater, scores)
        print(f"Took {output.count(len(scores), 'score')}." + f" Rows without one: {empty}." * bool(empty))
    elif not (due := rating.queue(study, rater)):
        print("There is no OOD trial that this rater has not scored.")
    elif sheet:
        from robot_stack.analysis.report import score_sheets

        with output.stage("Score sheet") as listener:
            score_sheets.write_score_sheet(study, due, rater, sheet, listener)
        then = output.command("score", folder, "--rater", rater, "--read", sheet / score_sheets.SHEET_FILE)
        print(f"Watch {sheet / score_sheets.PAGE_FILE}, fill in {score_sheets.SHEET_FILE}, and then: {then}")
    else:
        _score_at_terminal(study, rater, due)


def _score_at_terminal(study: "Study", rater: str, due: "Sequence[TrialEpisode]") -> None:
    from robot_stack.analysis.metrics import rating
    from robot_stack.analysis.report import videos

    answers = {**rating.RUBRIC, "s": "Skip this trial.", "q": "Stop. Each score is saved at once."}
    for answer, meaning in answers.items():
        print(f"{answer:>5}  {meaning}")
    for number, trial in enumerate(due, 1):
        videos.write_clips([trial], study.paths.reports, ignore)
        decoy = f" The decoy is the {rating.decoy_of(study, trial)}." * bool(trial.trial.decoy)
        print()
        print(output.plain(f'{number} of {len(due)}. Told: "{trial.episode.info.instruction}".{decoy}'))
        print((study.paths.reports / videos.clip_name(trial)).absolute().as_uri())
        while (answer := _answer()) not in ("s", "q") and rating.parse_score(answer) is None:
            print("Answer 0, 0.5, 1, n, s or q.")
        if answer == "q":
            return
        if (given := rating.parse_score(answer)) is not None:
            rating.record(study, rater, [(trial, given)])


def _answer() -> str:
    print("Score: ", end="", flush=True)
    return (sys.stdin.readline() or "q").strip().lower()


def _pixel(text: str) -> tuple[str, tuple[float, float]]:
    name, _, numbers = text.rpartition("=")
    try:
        across, down = map(float, numbers.split(","))
    except ValueError:
        raise InputError(f"Cannot read --at {text!r:.80}; write it as cup=312,240: x, then y.") from None
    return name.strip(), (across, down)
