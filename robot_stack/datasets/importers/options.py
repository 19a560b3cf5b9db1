"""The flags of `import`, which supply what the source does not state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.importers.images import Colour
from robot_stack.datasets.importers.keys import Keys
from robot_stack.datasets.importers.source_episode import FASTEST_HZ, SLOWEST_HZ
from robot_stack.robot.models import MODELS, PIPER, ArmModel, ModelName

Side = Literal["left", "right"]
Arms = Literal["left", "right", "both"]


@dataclass(frozen=True)
class ImportOptions:
    instruction: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    table: Path | None = None
    arm: Arms | None = None
    colour: Colour | None = None
    rate_hz: float | None = None
    camera: str | None = None
    robot: ModelName | None = None
    rig_arm: ArmModel | None = None
    """The model of `--rig`, with that rig's joint limits."""
    gripper_scale: float | None = None
    """Metres of opening for each unit of the source's gripper."""
    video: bool = True
    keys: Keys = field(default_factory=Keys)

    def __post_init__(self) -> None:
        choices = {"arm": get_args(Arms), "colour": get_args(Colour), "robot": tuple(MODELS)}
        for name, valid in choices.items():
            if (given := getattr(self, name)) not in (None, *valid):
                raise InputError(f"--{name}: {unknown(name, given, valid)}")
        if self.rate_hz is not None and not SLOWEST_HZ <= self.rate_hz <= FASTEST_HZ:
            raise InputError(f"--rate is {self.rate_hz:g}; give {SLOWEST_HZ} to {FASTEST_HZ} steps a second.")
        if self.instruction is not None and not self.instruction.strip():
            raise InputError("--instruction is empty; say what the arm was to do, or leave it out.")
        if self.camera is not None and not self.video:
            raise InputError("--no-video leaves no images for --camera to choose; leave one of them out.")
        if self.keys.image and not self.video:
            raise InputError(
                "--no-video leaves out the images that --image-key names; give only one of them."
            )
        if self.rig_arm and self.robot not in (None, self.rig_arm.name):
            raise InputError(
                f"--robot is {self.robot}, and the rig's arm.model is {self.rig_arm.name}; leave one out."
            )
        if self.gripper_scale is not None and self.model is None:
            raise InputError("--gripper-scale is for --robot piper; give both, or neither.")
        if self.gripper_scale is not None and not 0 < self.gripper_scale < math.inf:
            raise InputError("--gripper-scale must be above 0; give 0.07 if 1 means open by 70 mm.")

    @property
    def model(self) -> ModelName | None:
        """The PIPER that the data is declared to be from."""
        return self.rig_arm.name if self.rig_arm else self.robot

    def limits_of(self, model: ModelName | None) -> ArmModel:
        """The model, with the rig's limits if the rig has such an arm."""
        name = model or PIPER.name
        return self.rig_arm if self.rig_arm and self.rig_arm.name == name else MODELS[name]
