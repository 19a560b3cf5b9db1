"""Probes a reproduction's policies, and keeps each result in its study."""

from pathlib import Path

from robot_stack.analysis.probe import plan_probe, probe_policy
from robot_stack.analysis.report.plot_lines import ProbeSummary
from robot_stack.core import files
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.study import Study
from robot_stack.workflows.reproductions.conditions import Condition

FORMAT_VERSION = 1


class _StoredProbe(Record):
    format_version: int = FORMAT_VERSION
    probe: ProbeSummary


def probe_file(study: Study, name: str) -> Path:
    return study.root / "probes" / f"{name}.json"


def run_probe(root: Path, condition: Condition) -> None:
    study = Study.open(root)
    result = probe_policy(condition.train_config.load(study, condition.name), plan_probe(study.store))
    found = ProbeSummary(result.figure, result.effects_mm["viewpoint"], result.effects_mm["object"])
    content = _StoredProbe(probe=found).model_dump_json(indent=2).encode() + b"\n"
    files.write_atomically(probe_file(study, condition.name), content)


def read_probe(study: Study, name: str) -> ProbeSummary:
    path = probe_file(study, name)
    return parse_record(_StoredProbe, path.read_bytes(), path, version=FORMAT_VERSION).probe
