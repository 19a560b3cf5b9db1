"""Writes a study's report: one HTML file that needs no other, its figures as JSON, and a summary picture."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from robot_stack.audit.coverage import coverage
from robot_stack.audit.source import of_study
from robot_stack.audit.summary import Audit
from robot_stack.core.files import write_atomically
from robot_stack.data.manifest import MANIFEST_FILE, Manifest, read_manifest
from robot_stack.data.study import Study
from robot_stack.design.cell import Cell
from robot_stack.evaluate.fairness import caveats
from robot_stack.evaluate.results import PolicyResult, TrialEpisode, by_policy, policy_result, summarise
from robot_stack.report import figures
from robot_stack.report.examples import find_examples
from robot_stack.report.grid import coverage_grid
from robot_stack.report.pages import render

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Report:
    page: Path
    policies: dict[str, PolicyResult]
    caveats: list[str]

    def as_json(self) -> dict[str, Any]:
        policies = {name: asdict(result) for name, result in self.policies.items()}
        return {"format_version": FORMAT_VERSION, "policies": policies, "caveats": self.caveats}


def write_report(study: Study) -> Report:
    trials = by_policy(study.trials())
    results = {name: policy_result(group) for name, group in trials.items()}
    manifests = {name: _manifest(study, name, result.checkpoint) for name, result in results.items()}
    blind = [name for name, manifest in manifests.items() if manifest and manifest.recipe.get("blind")]
    examples = find_examples([each for group in trials.values() for each in group], blind)

    report = Report(study.reports_dir / "report.html", results, caveats(study, trials))
    page = render(
        "report.html.j2",
        name=study.root.resolve().name,
        caveats=report.caveats,
        provenance=_provenance([each for group in trials.values() for each in group]),
        grid=coverage_grid(study.design, coverage(study.design, study.plan())),
        audit=Audit.of(of_study(study)),
        summarise=summarise,
        results=results,
        manifests=manifests,
        blind=blind,
        by_cell={name: _by_cell(group) for name, group in trials.items()},
        results_chart=figures.results_chart(results) if results else None,
        paths_chart=figures.paths_chart(trials),
        examples=examples,
    )
    write_atomically(report.page, page.encode())
    write_atomically(
        study.reports_dir / "report.json", json.dumps(report.as_json(), indent=2).encode() + b"\n"
    )
    summary = study.reports_dir / "summary.png"
    if examples:
        write_atomically(summary, figures.summary_picture(results, examples))
    else:
        summary.unlink(missing_ok=True)  # It would show figures that no longer hold.
    return report


def _provenance(trials: Sequence[TrialEpisode]) -> str:
    if not trials:
        return ""
    robots = {each.episode.info.robot for each in trials}
    arms = " and ".join(sorted({"a physical" if robot == "piper" else "the simulated" for robot in robots}))
    if all(each.episode.has_objects for each in trials):
        return f"All trials ran on {arms} PIPER, and were scored automatically."
    return (
        f"The trials ran on {arms} PIPER. The operator judged success, and shortcut scores assume that the "
        "objects stood where the plan put them."
    )


def _manifest(study: Study, name: str, checkpoint: str) -> Manifest | None:
    """The manifest of the checkpoint that the trials ran, if the study holds it."""
    path = study.checkpoint_dir(name) / MANIFEST_FILE
    manifest = read_manifest(path) if path.exists() else None
    return manifest if manifest and manifest.id == checkpoint else None


def _by_cell(trials: Sequence[TrialEpisode]) -> dict[Cell, list[TrialEpisode]]:
    groups: defaultdict[Cell, list[TrialEpisode]] = defaultdict(list)
    for each in trials:
        groups[each.episode.info.cell].append(each)
    return dict(groups)
