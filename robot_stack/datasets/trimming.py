"""Trims the start and the end of demos, as one line of the log. No episode's file is edited."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.steps import active_steps, align
from robot_stack.datasets.study import Study

MIN_LENGTH_S = 0.5


@dataclass(frozen=True)
class Cut:
    """The part of a demo to keep. Its times count from the first state that was recorded."""

    entry: CatalogueEntry
    span: log.Span
    start_s: float
    end_s: float
    recorded_s: float


def plan(
    study: Study,
    entries: Sequence[CatalogueEntry],
    start_s: float | None,
    end_s: float | None,
    listener: Listener,
) -> list[Cut]:
    """The cuts that would change something. With neither time given, each demo loses its idle start."""
    for flag, time_s in (("--start", start_s), ("--end", end_s)):
        if time_s is not None and not 0 <= time_s < math.inf:
            raise InputError(f"{flag} takes the seconds from the start of the recording, such as 2.5.")
    entries = [entry for entry in entries if entry.derivation is None] or entries
    cuts = []
    for done, entry in enumerate(entries, 1):
        _check_trimmable(entry)
        if cut := _cut(entry, start_s, end_s, study.design.rate_hz):
            cuts.append(cut)
        listener(Progress(done, len(entries), entry.name))
    return cuts


def trim(study: Study, cuts: Sequence[Cut]) -> None:
    if spans := {cut.entry.id: cut.span for cut in cuts}:
        study.log.append(log.Trimmed(episodes=tuple(spans), spans=spans))


def _check_trimmable(entry: CatalogueEntry) -> None:
    if entry.recorded.policy:
        raise InputError(f"{entry.name} is a trial, and all of it counts; only demos can be trimmed.")
    if entry.status == "set_aside":
        raise InputError(f"{entry.name} is set aside; restore it first.")
    if entry.derivation:
        raise InputError(f"{entry.name} is augmented; trim its source, and it follows.")


def _cut(entry: CatalogueEntry, start_s: float | None, end_s: float | None, rate_hz: float) -> Cut | None:
    first_ns, last_ns = map(int, replace(entry, span=None).open().states().stamps_ns[[0, -1]])
    before = entry.span or log.Span(start_ns=first_ns, end_ns=last_ns)
    recorded_s = (last_ns - first_ns) / NS_PER_S
    if start_s is None and end_s is None:
        span = log.Span(start_ns=_motion_start_ns(entry, rate_hz) or before.start_ns, end_ns=before.end_ns)
        if span.length_s < MIN_LENGTH_S:
            return None
    else:
        span = log.Span(
            start_ns=before.start_ns if start_s is None else first_ns + to_ns(min(start_s, recorded_s)),
            end_ns=before.end_ns if end_s is None else first_ns + to_ns(min(end_s, recorded_s)),
        )
    if span == before:
        return None
    if span.length_s < MIN_LENGTH_S:
        raise InputError(
            f"That leaves under {MIN_LENGTH_S} s of {entry.name}, whose recording has {recorded_s:.1f} s; "
            "--start and --end both count from the start of the recording."
        )
    return Cut(
        entry, span, (span.start_ns - first_ns) / NS_PER_S, (span.end_ns - first_ns) / NS_PER_S, recorded_s
    )


def _motion_start_ns(entry: CatalogueEntry, rate_hz: float) -> int | None:
    """Just before the arm first moves or is told to, or None if the demo has no idle start."""
    episode = entry.open()
    if episode.info.action_columns not in (None, episode.info.columns):
        return None  # Another robot's commands may be speeds, and then a steady one is not idle.
    steps = align(episode, rate_hz, {})
    idle = active_steps(steps.states, steps.actions, rate_hz, episode.info.joints).start if len(steps) else 0
    begin_ns = max(int(each.stamps_ns[0]) for each in (episode.states(), episode.commands()))
    return begin_ns + idle * to_ns(1 / rate_hz) if idle else None
