"""The feature audit in the terminal."""

from robot_stack.analysis.audit.features import FeatureAudit
from robot_stack.analysis.audit.features.datasets import DatasetsAudit
from robot_stack.analysis.audit.features.spread import HEADLINE
from robot_stack.analysis.report.features import logarithm
from robot_stack.cli.output import paragraph, print_table


def print_datasets(audit: DatasetsAudit) -> None:
    print_table(
        ("Dataset", "Episodes", "Audited", "Camera"),
        (
            (name, sample.episodes, audit.features.sub_datasets[name], ", ".join(sample.cameras) or "none")
            for name, sample in audit.samples.items()
        ),
    )
    for note in audit.notes:
        print(paragraph(note))
    print()
    print_features(audit.features)


def print_features(audit: FeatureAudit) -> None:
    for finding in audit.findings:
        print(paragraph(finding))
    print()
    headlines = {kind: spread.headline for kind, spread in audit.spreads.items()}
    print_table(
        (f"At t = {HEADLINE}", "log10 diversity", "log10 disparity", "log10 ratio"),
        (
            (kind, *map(logarithm, (each.log10_diversity, each.log10_disparity, each.log10_ratio)))
            for kind, each in headlines.items()
        ),
    )
    if len(audit.sub_datasets) > 1:
        print()
        _print_sub_datasets(audit)
    for note in audit.notes:
        print(paragraph(f"Note: {note}"))


def _print_sub_datasets(audit: FeatureAudit) -> None:
    spreads, shown = audit.spreads, audit.largest_sub_datasets
    rows = []
    for name in shown:
        diversities = (logarithm(spread.log10_diversities.get(name)) for spread in spreads.values())
        rows.append((name, audit.sub_datasets[name], *diversities))
    print_table(("Sub-dataset", "Demos", *(f"log10 diversity, {kind}" for kind in spreads)), rows)
    if hidden := len(audit.sub_datasets) - len(shown):
        print(f"... and {hidden} more, which --json lists.")
