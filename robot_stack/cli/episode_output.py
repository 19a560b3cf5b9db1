"""How the `episodes` commands show episodes."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from robot_stack.cli import output
from robot_stack.core.clock import NS_PER_S
from robot_stack.datasets.catalogue import SHORT_ID, Catalogue, CatalogueEntry
from robot_stack.datasets.episode import reading
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.info import Derivation
from robot_stack.datasets.measurements import Measurements, Timing, measure
from robot_stack.datasets.quality_check import flaws
from robot_stack.design.cell import Cell


def print_list(factors: Sequence[str], catalogue: Catalogue, *, as_json: bool) -> None:
    entries, damaged = catalogue.entries, [str(each.error) for each in catalogue.unreadable]
    if as_json:
        output.print_json({"episodes": list(map(_describe, entries)), "unreadable": damaged}, dense=True)
        return
    if entries:
        rows = [_row(entry, factors) for entry in entries]
        output.print_long_table(("Episode", *factors, "Length", "Status", "Notes"), rows)
        counts = Counter(entry.status for entry in entries)
        summary = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in counts.items())
        print(f"\n{summary}.")
    else:
        print("There are no such episodes.")
    for line in damaged:
        output.say(line)


def print_details(store: EpisodeStore, entry: CatalogueEntry, *, as_json: bool) -> None:
    info = store.open_entry(entry).info
    if (found := info.measurements) is None:
        with reading(entry.path) as file:
            found = measure(file, {})
        info = info.model_copy(update={"measurements": found})
    broken = flaws(info, store.design.quality) + entry.later_flaws
    if as_json:
        output.print_json(_describe(entry) | {"flaws": broken, "info": info.model_dump(mode="json")})
        return
    retagged = entry.tags != entry.recorded.tags
    facts = {
        "File": entry.path,
        "Status": entry.status.replace("_", " ") + (f": {entry.reason}" if entry.reason else ""),
        "Tags": f"{info.cell}" + (f" (recorded as {Cell(entry.recorded.tags)})" if retagged else ""),
        "Instruction": info.instruction,
        "Camera": info.camera or "none",
        "Outcome": info.outcome,
        "Recorded": f"{datetime.fromtimestamp(info.anchor_unix_ns / NS_PER_S):%Y-%m-%d %H:%M:%S}, "
        f"{found.duration_s:.1f} s, robot {info.robot}, operator {info.operator}",
        "Trimmed": _is_trimmed(entry) and f"to {entry.duration_s:.1f} s",
        "Imported": info.origin and f"{info.origin.name} of {info.origin.source} ({info.origin.layout})",
        "Augmented": info.derivation and _augmented_from(info.derivation),
        "Corrects": info.correction and f"{info.correction.policy} ({info.correction.checkpoint})",
        "Quality": "; ".join(broken) or "good",
    }
    for label, fact in facts.items():
        if fact:
            print(f"{label:12} {output.plain(fact)}")
    print()
    _print_streams(found)


def caution_about_doubts(store: EpisodeStore, used: Collection[str]) -> None:
    """Says if the arm's angles may be false in any of the demos with these ids."""
    if doubted := store.in_doubt(set(used)):
        output.say(
            f"Caution: the arm's angles may be false in {output.count(len(doubted), 'demo')}, such as "
            f"{doubted[0].name}, as {doubted[0].doubt}. `episodes list --flawed` shows them, and "
            "`episodes reject` leaves them out."
        )


def _describe(entry: CatalogueEntry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "file": f"{entry.folder.name}/{entry.file}",
        "status": entry.status,
        "reason": entry.reason,
        "tags": entry.tags,
        "instruction": entry.instruction,
        "camera": entry.camera,
        "outcome": entry.recorded.outcome,
        "duration_s": entry.duration_s,
        "flaws": entry.flaws,
        "source": entry.derivation and entry.derivation.source,
        "method": entry.derivation and entry.derivation.method,
        "corrects": entry.recorded.correction and entry.recorded.correction.policy,
    }


def _is_trimmed(entry: CatalogueEntry) -> bool:
    return entry.duration_s != entry.recorded.duration_s


def _augmented_from(derivation: Derivation) -> str:
    return f"from {derivation.source[:SHORT_ID]}, by {derivation.method}"


def _row(entry: CatalogueEntry, factors: Sequence[str]) -> list[str]:
    recorded = entry.recorded
    notes = [
        entry.reason,
        _augmented_from(entry.derivation) if entry.derivation else "",
        f"corrects {recorded.correction.policy}" if recorded.correction else "",
        *entry.flaws,
        "retagged" * (entry.tags != recorded.tags),
        "trimmed" * _is_trimmed(entry),
        "failed" * (recorded.outcome == "failure"),
    ]
    return [
        entry.name,
        *(entry.tags.get(name, "") for name in factors),
        "" if entry.duration_s is None else f"{entry.duration_s:.1f} s",
        entry.status.replace("_", " "),
        "; ".join(dict.fromkeys(part for note in notes for part in note.split("; ") if part)),
    ]


def _print_streams(found: Measurements) -> None:
    def timing(each: Timing) -> tuple[object, ...]:
        nominal = f" of {each.nominal_hz:g}" if each.nominal_hz else ""
        return each.samples, f"{each.rate_hz:.1f}{nominal} Hz", f"{1000 * each.gap_s:.0f} ms"

    rows = [("state", *timing(found.state)), ("command", *timing(found.command))]
    for name, each in found.cameras.items():
        skew, frozen = f"{1000 * each.skew_s:.0f} ms", f"{each.frozen_s:.1f} s"
        rows.append((name, *timing(each), each.lost, skew, frozen, f"{each.brightness:.0%}"))
    output.print_table(("Stream", "Rows", "Rate", "Gap", "Lost", "Skew", "Frozen", "Brightness"), rows)
