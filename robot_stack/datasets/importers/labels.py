"""Each episode's tags and instruction. The table takes priority, then the source, then the flags."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from robot_stack.core.errors import InputError
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.tag_table import INSTRUCTION
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import Spelling
from robot_stack.design.cell import Cell
from robot_stack.design.names import MAX_NAME_LENGTH
from robot_stack.design.plan import Slot


def label(
    demo: ImportedDemo, row: Mapping[str, str], options: ImportOptions, notes: list[str]
) -> ImportedDemo:
    recording = demo.recording
    stored = recording.exported.tags if recording.exported else {}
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
    return replace(demo, tags=Cell(tags), instruction=instruction)


def match_study(demos: Iterable[ImportedDemo], study: Study) -> Iterator[ImportedDemo]:
    """Spells the tags as the study does. Raises for a factor or value that the study does not allow."""
    names = Spelling(study.design.factors)
    values = {name: Spelling(known) for name, known in study.store.known_values().items()}
    for demo in demos:
        location = demo.recording.location
        tags = {names(name): value for name, value in demo.tags.items()}
        if INSTRUCTION in values and demo.instruction:
            tags.setdefault(INSTRUCTION, demo.instruction)
        if not (demo.instruction or study.is_planned):
            raise InputError(
                f"{location} does not say what the arm was to do; give --instruction TEXT, "
                "or an `instruction` column with --tags."
            )
        tags |= {name: values[name](value) for name, value in tags.items() if name in values}
        cell = study.store.check_tags(
            tags, location, "give --tag {}=VALUE, or fill in that column with --tags"
        )
        instruction = demo.instruction or study.spec.instruction_for(Slot(cell, 0))
        yield replace(demo, tags=cell, instruction=instruction)
