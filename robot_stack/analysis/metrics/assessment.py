"""Gathers the results of all trials, from a study or from a lab's own table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robot_stack.analysis.metrics import trials
from robot_stack.analysis.metrics.attempts import Attempts
from robot_stack.analysis.metrics.comparability import caveats
from robot_stack.analysis.metrics.comparisons import Agreement, PolicyComparison, agreements, compare
from robot_stack.analysis.metrics.results import PolicyResult, policy_result
from robot_stack.analysis.metrics.rows import Row, Voided
from robot_stack.analysis.metrics.table import read_trials
from robot_stack.analysis.metrics.table_columns import parse_columns
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Assessment:
    rows: Sequence[Row]
    voided: Sequence[Voided]
    caveats: list[str]
    trials: dict[str, list[TrialEpisode]]
    """The recorded trials of each policy. It is empty for a table."""
    manifests: dict[str, Manifest | None]
    """The manifest of each recorded policy, if the study holds it."""

    @classmethod
    def of_study(cls, study: Study) -> "Assessment":
        recorded = trials.by_policy(study.store.trials())
        attempts = Attempts(study, recorded)
        checkpoints = {name: group[0].trial.checkpoint for name, group in recorded.items()}
        manifests = {name: study.manifests.find(name, each) for name, each in checkpoints.items()}
        voided = trials.voided(study)
        cautions = [
            *caveats(study, recorded),
            *attempts.caveats(),
            *trials.fault_caveats(recorded),
            *trials.void_caveats(voided),
            *trials.post_hoc_caveats(study.store),
        ]
        return cls(trials.rows_of(study, attempts.trials), voided, cautions, attempts.trials, manifests)

    @classmethod
    def of_table(cls, path: Path, columns: Sequence[str] = ()) -> "Assessment":
        """`columns` are the values of `--column`."""
        rows, voided, notes = read_trials(path, parse_columns(columns))
        return cls(rows, voided, [*notes, *trials.void_caveats(voided)], {}, {})

    @cached_property
    def by_policy(self) -> dict[str, list[Row]]:
        """Unlike `rows`, it has the void trials too."""
        return trials.with_voids(self.rows, self.voided)

    @cached_property
    def policies(self) -> dict[str, PolicyResult]:
        return {name: policy_result(rows) for name, rows in self.by_policy.items()}

    @cached_property
    def comparisons(self) -> list[PolicyComparison]:
        return compare(self.by_policy, is_recorded=bool(self.trials))

    @cached_property
    def agreements(self) -> list[Agreement]:
        return agreements(self.rows)

    @property
    def subject(self) -> str:
        """The word for what an instruction names, and for what a decoy is."""
        return "task" if any(row.positions == "demos" for row in self.rows) else "object"

    def trained_on(self, policy: str) -> tuple[str, ...] | None:
        """The ids of the policy's demos, if its manifest is known."""
        return manifest.episodes if (manifest := self.manifests.get(policy)) else None

    def n_voided(self, policy: str) -> int:
        return sum(each.policy == policy for each in self.voided)

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "policies": {
                name: asdict(result) | {"n_voided": self.n_voided(name), "episodes": self.trained_on(name)}
                for name, result in self.policies.items()
            },
            "comparisons": [
                asdict(each) | {"may_stop": each.may_stop, "is_significant": each.is_significant}
                for each in self.comparisons
            ],
            "agreement": list(map(asdict, self.agreements)),
            "voided": [{"id": each.id, "policy": each.policy, "reason": each.reason} for each in self.voided],
            "caveats": self.caveats,
        }
