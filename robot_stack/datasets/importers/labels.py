"""Each episode's tags and instruction. The table takes priority, then the source, then the flags."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.source_episode import Location, SourceEpisode
from robot_stack.datasets.importers.tag_table import INSTRUCTION
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import Spelling
from robot_stack.design.spec import MAX_NAME_LENGTH


@dataclass(frozen=True)
class EpisodeLabel:
    location: Location
    tags: Mapping[str, str]
    instruction: str


def label_of(
    recording: SourceEpisode, row: Mapping[str, str], options: ImportOptions, notes: list[str]
) -> EpisodeLabel:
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
                f"{recording.location}: the tag {name:.40}={value:.40} is too long; "
                f"keep names and values to {MAX_NAME_LENGTH} characters."
            )
    return EpisodeLabel(recording.location, tags, instruction)


def match_study(
    labels: Iterable[EpisodeLabel], study: Study, known: Mapping[str, Iterable[str]]
) -> list[EpisodeLabel]:
    """Spells the tags as the study does. Raises for a factor or value that the study does not allow."""
    factors = study.design.factors
    names = Spelling(factors)
    values = {name: Spelling(known.get(name, ())) for name in factors}

    def fitted(label: EpisodeLabel) -> EpisodeLabel:
        tags = {names(name): value for name, value in label.tags.items()}
        if INSTRUCTION in factors and label.instruction:
            tags.setdefault(INSTRUCTION, label.instruction)
        if not (label.instruction or study.is_planned):
            raise InputError(
                f"{label.location} does not say what the arm was to do; give --instruction TEXT, "
                "or an `instruction` column with --tags."
            )
        _check_factors(label.location, tags, study)
        spelled = {name: values[name](value) for name, value in tags.items()}
        cell = study.store.check_tags(spelled, label.location)
        return EpisodeLabel(label.location, cell, label.instruction or study.spec.instruction_for(cell))

    return list(map(fitted, labels))


def _check_factors(location: Location, tags: Mapping[str, str], study: Study) -> None:
    factors = study.design.factors
    for name in tags:
        if name not in factors:
            problem = unknown("factor", name, factors)
            raise InputError(f"{location}: {problem} A new one goes in {study.root / SPEC_FILE}.")
    for name in factors:
        if name not in tags:
            raise InputError(
                f"{location} has no value for the factor {name!r}; "
                f"give --tag {name}=VALUE, or fill in that column with --tags."
            )
