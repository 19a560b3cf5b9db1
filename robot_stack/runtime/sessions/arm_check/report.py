"""The file that the check writes, for a bug report. docs/reference/formats.md is the specification."""

import platform
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from robot_stack import __version__
from robot_stack.core.files import write_atomically
from robot_stack.core.records import Record, parse_record
from robot_stack.robot.config.rig import RigSpec
from robot_stack.runtime.sessions.arm_check.figures import Figures, Trace

FORMAT_VERSION = 1
_PACKAGES = ("piper_sdk", "python-can", "numpy")


class StepResult(Record):
    name: str
    expected: str
    confirmed: bool | None = None
    """Whether the operator saw that. None if they were not asked."""
    figures: Figures | None = None
    """None if the motion was cut short by a surprise."""
    states: Trace
    commands: Trace


class ArmReport(Record):
    format: Literal["robot-stack/arm-check"] = "robot-stack/arm-check"
    format_version: int = FORMAT_VERSION
    at: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    outcome: Literal["passed", "surprise", "unfinished"] = "unfinished"
    problem: str | None = None
    versions: dict[str, str]
    firmware: str | None = None
    model: str
    rig: dict[str, JsonValue]
    """Every key of the rig, including the guard's limits."""
    messages: tuple[str, ...] = ()
    """What the operator was told."""
    steps: tuple[StepResult, ...] = ()

    @classmethod
    def begin(cls, rig: RigSpec) -> "ArmReport":
        versions = {
            "robot-stack": __version__,
            "python": platform.python_version(),
            "os": platform.platform(),
        }
        for name in _PACKAGES:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
        keys = rig.model_dump(mode="json", exclude={"folder", "measured"})
        return cls(versions=versions, model=rig.arm.model, rig=keys)

    @classmethod
    def read(cls, path: Path) -> "ArmReport":
        return parse_record(cls, path.read_bytes(), path, version=FORMAT_VERSION)

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json().encode() + b"\n")
