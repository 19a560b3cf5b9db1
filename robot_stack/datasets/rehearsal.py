"""`rehearsal.json`: what a study had recorded when a scratch copy of it was made, to rehearse the rest."""

from pathlib import Path

from pydantic import Field

from robot_stack.core.records import Record, parse_record
from robot_stack.design.inferred_spec import DemoLabels

FORMAT_VERSION = 1


class Rehearsal(Record):
    """These demos count towards the copy's plan, although it does not have their files."""

    format_version: int = FORMAT_VERSION
    demos: tuple[DemoLabels, ...] = ()
    images: dict[str, str] = Field(default_factory=dict)
    """The image slots of the first of them."""

    @classmethod
    def read(cls, path: Path) -> "Rehearsal":
        """A study that is no rehearsal has no such file, and gets an empty record."""
        return parse_record(cls, path.read_bytes(), path, version=FORMAT_VERSION) if path.exists() else cls()
