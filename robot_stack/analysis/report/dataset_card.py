"""The part of an export's dataset card that says what its episodes cover, and which shortcuts they invite."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from robot_stack.analysis.audit import unplanned_factors
from robot_stack.analysis.audit.findings import percent
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.summary import Audit
from robot_stack.analysis.report.formats import as_markdown
from robot_stack.analysis.report.tables import ReportTable
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.index import EpisodeSummary
from robot_stack.datasets.info import kind_of_arm
from robot_stack.datasets.manifest import Manifest
from robot_stack.design.columns import TagColumns

_MOST_INSTRUCTIONS = 50
_COVERAGE_NOTE = (
    "A cell is one value of each factor. It is `seen` if it has recorded demos, `second view` if it has only "
    "demos seen by another camera than the one they were recorded for, `synthetic` if it has only augmented "
    "ones, and `unseen` if this dataset has none. `export.json` gives each episode's cell."
)
_AUDIT_NOTE = (
    "A nuisance should say nothing about the task, or a policy can learn it as a shortcut. The normalised "
    "mutual information (NMI) is 0 if the two are independent, and 1 if each determines the other. "
    "Components are groups of episodes that share no value, and Link is the weakest connection, in episodes. "
    "Predicts is how often the nuisance alone gives the task. The audit reads the tags of the episodes in "
    "this dataset, and not their images."
)


def coverage_and_audit(store: EpisodeStore, sidecar: Sidecar, manifest: Manifest) -> bytes:
    """Markdown sections on the exported episodes, which may be fewer or more than the study's demos."""
    tables = [*_contents(sidecar), _coverage(store, manifest), *_audit(store, sidecar)]
    return as_markdown(tables, caveats=())


def _contents(sidecar: Sidecar) -> Iterator[ReportTable]:
    episodes = sidecar.episodes
    images = (f"{slot} ({width}x{height})" for slot, (height, width) in sidecar.slot_sizes.items())
    facts = {
        "Episodes": f"{len(episodes):,}",
        "Of those, second views": f"{sum(each.second_view for each in episodes):,}",
        "Of those, augmented": f"{sum(each.derivation is not None for each in episodes):,}",
        "Of those, corrections": f"{sum(each.correction is not None for each in episodes):,}",
        "Steps": f"{sum(len(range(*each.trim)) for each in episodes):,} at {sidecar.rate_hz:g} Hz",
        "Recorded on": " and ".join(
            dict.fromkeys(kind_of_arm(each.robot) for each in episodes if each.robot)
        ),
        "Images": ", ".join(images),
    }
    note = "States and actions are absolute joint angles in radians, and the gripper's width in metres."
    yield _table("Contents", ("Item", "Value"), list(facts.items()), labels=2, note=note)
    counts = Counter(each.instruction for each in episodes)
    rows = [(text, str(count)) for text, count in counts.most_common(_MOST_INSTRUCTIONS)]
    note = f"These are the most common of {len(counts):,}." if len(counts) > len(rows) else ""
    yield _table("Instructions", ("Instruction", "Episodes"), rows, labels=1, note=note)


def _coverage(store: EpisodeStore, manifest: Manifest) -> ReportTable:
    factors = store.design.factors
    headings = (*(f"{name} ({factor.kind})" for name, factor in factors.items()), "Label", "Episodes")
    rows = [
        (*(cell.factors[name] for name in factors), cell.label.replace("_", " "), str(cell.count))
        for cell in manifest.cells
    ]
    return _table("Coverage", headings, rows, labels=len(factors) + 1, note=_COVERAGE_NOTE)


def _audit(store: EpisodeStore, sidecar: Sidecar) -> Iterator[ReportTable]:
    audit = Audit.of(_source(store, sidecar))
    rows = [
        (
            each.check.task,
            each.check.nuisance,
            f"{each.nmi:.3f}",
            str(each.components),
            "" if each.weakest_link is None else str(each.weakest_link),
            percent(each.accuracy),
            f"{each.p_value:.3f}",
        )
        for each in audit.varying
    ]
    notes = [_AUDIT_NOTE if rows else "There is no nuisance factor, so nothing was measured."]
    if rows and any(each.second_view or each.derivation for each in sidecar.episodes):
        notes.append("The p-values count each second view and augmented episode as new evidence.")
    if rows and not audit.findings:
        notes.append("Nothing that was checked goes with a task more than chance would.")
    headings = ("Task", "Nuisance", "NMI", "Components", "Link", "Predicts", "p")
    yield _table("Audit", headings, rows, labels=2, note=" ".join(notes))
    remarks = [(each.severity.capitalize(), each.text) for each in audit.findings]
    remarks += [("Note", note) for note in audit.source.notes]
    if remarks:
        yield _table("Findings", ("Kind", "Finding"), remarks, labels=2, note="")


def _source(store: EpisodeStore, sidecar: Sidecar) -> Source:
    design, recorded = store.design, {entry.id: entry.recorded for entry in store.kept()}
    tasks = design.names("task")
    tags = TagColumns.of([each.tags for each in sidecar.episodes], tasks, design.names("nuisance"))
    demos = _without_names([recorded[each.source] for each in sidecar.episodes])
    task_values = max((len(tags.columns[name].values) for name in tasks), default=1)
    unplanned = [
        each for each in unplanned_factors.of_entries(demos, task_values) if each.name not in tags.columns
    ]
    return Source(tags, "recorded", unplanned, camera_factor=design.camera_factor)


def _without_names(demos: list[EpisodeSummary]) -> list[EpisodeSummary]:
    """Numbers the operators, because the card is meant to be published."""
    names = dict.fromkeys(demo.operator for demo in demos if demo.operator != "unknown")
    numbers = {name: str(number) for number, name in enumerate(names, 1)}
    return [replace(demo, operator=numbers.get(demo.operator, demo.operator)) for demo in demos]


def _table(
    title: str, headings: tuple[str, ...], rows: Sequence[tuple[str, ...]], *, labels: int, note: str
) -> ReportTable:
    return ReportTable(
        name=title.lower(), title=title, headings=headings, rows=rows, labels=labels, note=note
    )
