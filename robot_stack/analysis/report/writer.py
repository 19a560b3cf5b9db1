"""Writes a report: a page, its figures as JSON, tables for a paper, and a summary image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from robot_stack.analysis.audit.coverage import coverage_grid
from robot_stack.analysis.audit.source import of_study
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import TrialSummary, summarise
from robot_stack.analysis.metrics.rows import Row
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report import figures, formats, videos
from robot_stack.analysis.report.examples import Example, find_examples
from robot_stack.analysis.report.latex import as_latex
from robot_stack.analysis.report.pages import render
from robot_stack.analysis.report.paths_chart import paths_chart
from robot_stack.analysis.report.tables import tables_of
from robot_stack.core import extras
from robot_stack.core.files import write_atomically
from robot_stack.core.grouping import group_by
from robot_stack.core.progress import Listener, ignore
from robot_stack.datasets.study import Study

MAX_LISTED = 2000
"""Trials of one policy on the page. The CSV has all."""


@dataclass(frozen=True)
class Report:
    page: Path
    assessment: Assessment


def write_report(study: Study, out: Path | None = None, listener: Listener = ignore) -> Report:
    assessment, out = Assessment.of_study(study), out or study.paths.reports
    trials = [each for group in assessment.trials.values() for each in group]
    episodes = {each.id: each.episode for each in trials}
    blind = [name for name, each in assessment.manifests.items() if each and each.recipe.get("blind")]
    if has_videos := extras.installed("lerobot"):
        videos.write_videos(trials, out, listener)
    return _write(
        assessment,
        out,
        find_examples(trials, blind),
        name=study.root.resolve().name,
        provenance=_provenance(trials),
        grid=coverage_grid(study.design, study.plan()),
        audit=Audit.of(of_study(study)),
        blind=blind,
        paths_chart=paths_chart(study, assessment),
        files={key: episode.path.name for key, episode in episodes.items()},
        videos={each.episode.info.id: videos.video_name(each) for each in trials if has_videos},
        poster_of=lambda trial_id: videos.poster_of(episodes[trial_id]),
        demos={entry.id: entry.name for entry in study.store.catalogue().entries},
    )


def write_table_report(assessment: Assessment, name: str, out: Path) -> Report:
    absent = dict.fromkeys(("grid", "audit", "blind", "paths_chart"))
    note = "The trials are the rows of a table, as its authors scored them."
    return _write(assessment, out, [], name=name, provenance=note, files={}, videos={}, demos={}, **absent)


def _write(assessment: Assessment, out: Path, examples: Sequence[Example], **values: object) -> Report:
    tables = tables_of(assessment)
    page = render(
        "report.html.j2",
        assessment=assessment,
        tables=tables,
        examples=examples,
        by_cell={name: _by_cell(rows) for name, rows in assessment.by_policy.items()},
        results_chart=figures.results_chart(assessment.policies) if assessment.policies else None,
        max_listed=MAX_LISTED,
        **values,
    )
    contents = {
        "report.html": page.encode(),
        "report.json": json.dumps(assessment.as_json(), indent=2).encode() + b"\n",
        "results.csv": formats.results_csv(assessment),
        "trials.csv": formats.trials_csv(assessment),
        "results.md": formats.as_markdown(tables.values(), assessment.caveats),
        "results.tex": as_latex(tables.values(), assessment.caveats),
    }
    for name, content in contents.items():
        write_atomically(out / name, content)
    if examples:
        write_atomically(out / "summary.png", figures.summary_image(assessment.policies, examples))
    else:
        (out / "summary.png").unlink(missing_ok=True)  # It would show figures that no longer hold.
    return Report(out / "report.html", assessment)


def _provenance(trials: Sequence[TrialEpisode]) -> str:
    if not trials:
        return ""
    robots = {each.episode.info.robot for each in trials}
    arms = " and ".join(sorted({"a physical" if robot == "piper" else "the simulated" for robot in robots}))
    if all(each.episode.has_objects for each in trials):
        return f"All trials ran on {arms} PIPER, and were scored automatically."
    if not any(each.scene for each in trials):
        return (
            f"The trials ran on {arms} PIPER. The operator judged success. The automatic shortcut scores "
            "compare the gripper's path with the demos of the instructed task and of the decoy task."
        )
    marked = sum(each.is_marked for each in trials)
    return (
        f"The trials ran on {arms} PIPER. The operator judged success. The automatic shortcut scores use "
        f"marked object positions in {marked} trials, and planned ones in {len(trials) - marked}."
    )


def _by_cell(rows: Sequence[Row]) -> dict[str, tuple[TrialSummary, list[Row]]]:
    """Each heading of the page's list of trials, with its summary and the trials that it shows."""

    def heading(row: Row) -> str:
        kind = ("OOD" if row.ood else "In distribution") + ", held-out instruction" * row.held_out_instruction
        return f"{kind}: {row.cell}" if row.cell else kind

    listed = group_by([row for row in rows if not row.void][:MAX_LISTED], heading)
    return {key: (summarise(group), listed.get(key, [])) for key, group in group_by(rows, heading).items()}
