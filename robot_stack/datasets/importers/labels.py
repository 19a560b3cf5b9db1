"""Each episode's tags and instruction: from the table, or else the source, or else the flags."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.importers.options import Options
from robot_stack.datasets.importers.source_episode import Place, SourceEpisode
from robot_stack.datasets.importers.tag_table import INSTRUCTION
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import Spelling
from robot_stack.design.spec import MAX_NAME_LENGTH


@dataclass(frozen=True)
class Label:
    place: Place
    tags: Mapping[str, str]
    instruction: str


def gather(recording: SourceEpisode, row: Mapping[str, str], options: Options, notes: list[str]) -> Label:
    stored = recording.exported.origin.tags if recording.exported else {}
    listed = {name: value for name, value in row.items() if name != INSTRUCTION}
    names = Spelling([*stored, *options.tags])
    tags = {names(name): value for each in (options.tags, stored, listed) for name, value in each.items()}
    for name, value in options.tags.items():
        if tags[names(name)] != value:
            notes.append(f"Where the table or the source gives {name}, --tag is not used.")
    flag = (options.instruction or "").strip()
    instruction = row.get(INSTRUCTION) or recording.instruction or flag
    if flag and instruction != flag:
        notes.append("Where the table or the source gives an instruction, --instruction is not used.")
    for name, value in tags.items():
        if name != INSTRUCTION and max(len(name), len(value)) > MAX_NAME_LENGTH:
            raise InputError(
                f"{recording.place}: the tag {name:.40}={value:.40} is too long; "
                f"keep names and values to {MAX_NAME_LENGTH} characters."
            )
    return Label(recording.place, tags, instruction)


def fit(labels: Iterable[Label], study: Study, known: Mapping[str, Iterable[str]]) -> list[Label]:
    """Spells the tags as the study does, and refuses those that it cannot take."""
    factors = study.design.factors
    names = Spelling(factors)
    values = {name: Spelling(known.get(name, ())) for name in factors}

    def fitted(label: Label) -> Label:
        tags = {names(name): value for name, value in label.tags.items()}
        if INSTRUCTION in factors and label.instruction:
            tags.setdefault(INSTRUCTION, label.instruction)
        if not (label.instruction or study.is_planned):
            raise InputError(
                f"{label.place} does not say what the arm was to do; give --instruction TEXT, "
                "or an `instruction` column with --tags."
            )
        _check_factors(label.place, tags, study)
        spelled = {name: values[name](value) for name, value in tags.items()}
        cell = study.store.check_tags(spelled, label.place)
        return Label(label.place, cell, label.instruction or study.spec.instruction_for(cell))

    return list(map(fitted, labels))


def _check_factors(place: Place, tags: Mapping[str, str], study: Study) -> None:
    factors = study.design.factors
    for name in tags:
        if name not in factors:
            complaint = unknown("factor", name, factors)
            raise InputError(f"{place}: {complaint} A new one goes in {study.root / SPEC_FILE}.")
    for name in factors:
        if name not in tags:
            raise InputError(
                f"{place} has no value for the factor {name!r}; "
                f"give --tag {name}=VALUE, or fill in that column with --tags."
            )
