"""An episode's metadata: everything in its file that is not a stream."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from pydantic import Field, JsonValue

from robot_stack.core.clock import ClockDomain
from robot_stack.core.records import Record
from robot_stack.datasets.manifest import CellLabel
from robot_stack.datasets.measurements import Measurements
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration, WristCalibration
from robot_stack.robot.joints import JointLayout
from robot_stack.robot.messages import CameraDetails
from robot_stack.robot.models import MODELS, PIPER, ArmModel, ModelName

Outcome = Literal["success", "failure", "unknown"]

OTHER_ROBOT = "other"
TWO_PIPERS = "piper-bimanual"
CUT_OFF = "its recording was cut off"
"""The `set_aside` reason that a draft holds until its recording ends normally."""


def kind_of_arm(robot: str) -> str:
    """What an episode's `robot` is, in words. One plan cannot mix demos of different kinds."""
    kinds = {"piper": "a real PIPER", TWO_PIPERS: "two PIPERs", OTHER_ROBOT: "another robot"}
    return kinds.get(robot, "a simulated PIPER")


def view_fingerprint(episode_id: str, camera: str) -> str:
    """Identifies one camera's view of a demo, so that it is recognised after an export and an import."""
    return hashlib.sha256(f"{episode_id}/{camera}".encode()).hexdigest()


class Conditions(Record):
    """The settings of the study and the rig that bear on a trial's outcome."""

    trial_limit_s: float
    rate_hz: float
    inference_delay_s: float | None
    """None where inference took the time that it really takes."""
    max_speed_rad_s: float
    max_acceleration_rad_s2: float | None = None
    """None in trials that were stored before this limit was."""


class Trial(Record):
    """The policy that ran in a trial, its conditions and its score."""

    policy: str
    checkpoint: str
    """The id in the policy's manifest."""
    label: CellLabel
    conditions: Conditions
    decoy: str | None
    shortcut: float | None
    """1 went for the decoy, 0 for the target, 0.5 in between. None if there was no attempt or no decoy."""
    fault: str | None = None
    """Why the arm was stopped, if that is how the trial ended."""
    delays_s: tuple[float, ...] = ()
    """For each action chunk, the time from its observation until it began to run."""
    rtc: bool = False
    waited_s: float = 0.0
    """How long a real arm held while it waited for actions. This is outside the time limit."""
    table_height_m: float = 0.0
    held_out_instruction: bool = False
    """Whether its instruction is one of the phrasings that are kept for trials."""
    planned: int | None = None
    """How many trials the suite had for each policy. None in trials that were stored before this was."""

    @property
    def ood(self) -> bool:
        return self.label != "seen"


class Correction(Record):
    """Says of a demo that the operator took over from a policy, so it may begin and end mid-task."""

    policy: str
    checkpoint: str
    """The id in the policy's manifest."""
    rollout: str
    """An id that the corrections of one rollout share."""


class Origin(Record):
    """Where an imported episode came from."""

    layout: str
    source: str
    name: str
    robot: str | None = None
    """The robot's name in the source."""
    fingerprint: str
    rate_hz: float
    options: dict[str, JsonValue] = Field(default_factory=dict)


SECOND_VIEW = "second_view"


class Derivation(Record):
    """How an augmented episode was made."""

    source: str
    """The id of the demo that it was made from."""
    method: str
    source_tags: dict[str, str]
    source_instruction: str
    """The episode counts only while its source still has these tags and this instruction."""
    held_out: bool = False
    """True if it was made on purpose to fill a held-out cell."""
    objects: tuple[str, ...] = ()
    """The objects that its images show, if they differ from those of its scene."""
    options: dict[str, JsonValue] = Field(default_factory=dict)


class EpisodeInfo(Record):
    id: str
    tags: dict[str, str]
    index: int
    instruction: str
    camera: str
    """The camera of the policy's first image slot. Empty if there are no images."""
    images: dict[str, str] = Field(default_factory=dict)
    """The camera of each image slot, unless `main` is the only slot. Read it through `image_slots`."""
    outcome: Outcome
    scene: Scene | None
    session: str = Field(alias="sitting")
    """Shared by the episodes of one run of the collector or the evaluator."""
    operator: str
    robot: str
    arm_model: ModelName | None = None
    """None for another robot, and in episodes from before it was stored. Read it through `kinematics`."""
    columns: tuple[str, ...]
    action_columns: tuple[str, ...] | None = None
    control_mode: str = "joint_position"
    calibration: dict[str, Calibration]
    """Of the fixed cameras, where they stood in this episode."""
    wrist_cameras: tuple[str, ...] = ()
    """Those that the rig mounts on the wrist, calibrated or not."""
    wrist_calibration: dict[str, WristCalibration] = Field(default_factory=dict)
    camera_positions: dict[str, str] = Field(default_factory=dict)
    """The tripod position of each camera that is moved between episodes."""
    clock: ClockDomain | Literal["nominal"]
    anchor_stamp_ns: int
    anchor_unix_ns: int
    """The wall-clock time at which the streams' clock read `anchor_stamp_ns`."""
    trial: Trial | None = None
    correction: Correction | None = None
    firmware: str | None = None
    devices: dict[str, CameraDetails] = Field(default_factory=dict)
    views: dict[str, int] = Field(default_factory=dict)
    """The number of the reference image that each camera was checked against."""
    measurements: Measurements | None = None
    set_aside: str | None = None
    """Why the episode was not kept when it was recorded."""
    origin: Origin | None = None
    derivation: Derivation | None = None

    @property
    def label(self) -> CellLabel:
        """The label that its cell gets in the manifest of a policy that is trained on it."""
        if self.derivation is None:
            return "seen"
        return "second_view" if self.derivation.method == SECOND_VIEW else "synthetic"

    @property
    def joints(self) -> JointLayout:
        return JointLayout(self.columns)

    @property
    def kinematics(self) -> ArmModel:
        """Of the PIPER that recorded it. An episode that names no model is of the standard one."""
        return MODELS[self.arm_model or PIPER.name]

    @property
    def cell(self) -> Cell:
        return Cell(self.tags)

    @property
    def slot(self) -> Slot:
        return Slot(self.cell, self.index, bool(self.trial and self.trial.held_out_instruction))

    @property
    def image_slots(self) -> dict[str, str]:
        """The camera that fills each of a policy's image slots. The first slot shows the scene."""
        return self.images or ({MAIN_IMAGE: self.camera} if self.camera else {})

    def with_image_slots(self, slots: Mapping[str, str]) -> "EpisodeInfo":
        images = {} if list(slots) == [MAIN_IMAGE] else dict(slots)
        return self.model_copy(update={"camera": next(iter(slots.values()), ""), "images": images})
