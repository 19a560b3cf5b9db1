"""What is remembered about an arm's angles from one run to the next. It is no part of a study."""

import os
import time
from pathlib import Path

from pydantic import ConfigDict, Field

from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.records import R, Record, parse_record
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.config.rig import RigSpec

FORMAT_VERSION = 1
_REFERENCE_SUFFIX = ".home.json"
_MOST_PAST_DOUBTS = 100


class PastDoubt(Record):
    """A time in which the angles may have been false. Any study may hold episodes from it."""

    cause: str
    since_unix_ns: int
    until_unix_ns: int


class Angles(Record):
    """Whether the angles that the arm reports can be trusted."""

    format_version: int = FORMAT_VERSION
    doubt: str | None = None
    """Why they cannot, as a clause."""
    since_unix_ns: int = Field(default_factory=time.time_ns)
    """When they were last known to be true. A doubt covers the episodes that began after that."""
    contradicted: bool = False
    """Whether a camera has seen the gripper out of its place."""
    forced: bool = False
    """Whether the arm has reported a collision or a blocked joint."""
    past: tuple[PastDoubt, ...] = ()


class HomeReference(Record):
    """A camera's image of the arm at home, from when its angles were trusted."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: int = FORMAT_VERSION
    calibration: AnyCalibration
    joints: tuple[float, ...] = Field(min_length=7, max_length=7)
    jpeg: bytes
    elsewhere_jpeg: bytes
    """An image from the way home."""


class ArmHistory:
    """Holds an arm's `angles` and `references`, and writes each change to `folder` if there is one."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.angles = Angles()
        self.references: dict[str, HomeReference] = {}
        """By the camera's `view_name`."""
        if folder is not None:
            if (folder / "angles.json").exists():
                self.angles = _read(Angles, folder / "angles.json")
            for path in folder.glob(f"*{_REFERENCE_SUFFIX}"):
                self.references[path.name.removesuffix(_REFERENCE_SUFFIX)] = _read(HomeReference, path)

    @classmethod
    def of(cls, rig: RigSpec) -> "ArmHistory":
        """A real arm is known by its CAN interface. A simulated or emulated one is new in each run."""
        if rig.needs_simulator:
            return cls(None)
        states = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        return cls(states / "robot-stack" / getattr(rig.arm, "interface", rig.arm.driver))

    def set_angles(self, angles: Angles) -> None:
        self.angles = angles
        self._write("angles.json", angles)

    def note_forced(self, since_unix_ns: int) -> None:
        """Puts the angles in doubt from then on, unless they are already."""
        new = {} if self.angles.doubt else {"doubt": "a joint was forced", "since_unix_ns": since_unix_ns}
        self.set_angles(self.angles.model_copy(update={"forced": True, **new}))

    def trust(self, *, all_along: bool) -> None:
        """The angles are true now. Unless they were `all_along`, an open doubt is kept as a past one."""
        angles, past = self.angles, self.angles.past
        if angles.doubt and not all_along:
            ended = PastDoubt(
                cause=angles.doubt, since_unix_ns=angles.since_unix_ns, until_unix_ns=time.time_ns()
            )
            past = (*past, ended)[-_MOST_PAST_DOUBTS:]
        self.set_angles(Angles(past=past))

    def set_reference(self, view: str, reference: HomeReference) -> None:
        self.references[view] = reference
        self._write(view + _REFERENCE_SUFFIX, reference)

    def forget_references(self) -> None:
        self.references.clear()
        for path in self.folder.glob(f"*{_REFERENCE_SUFFIX}") if self.folder else ():
            path.unlink()

    def _write(self, name: str, record: Record) -> None:
        if self.folder is not None:
            write_atomically(self.folder / name, record.model_dump_json().encode())


def _read(kind: type[R], path: Path) -> R:
    try:
        content = path.read_bytes()
        parse_record(Record, content, path, version=FORMAT_VERSION)
        return kind.model_validate_json(content)
    except (InputError, ValueError):
        raise InputError(
            f"{path} is damaged, or from a later release; park the arm, switch it off and on, "
            "and delete that file."
        ) from None
