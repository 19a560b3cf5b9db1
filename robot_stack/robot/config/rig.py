"""What a rig file says as a whole, and the built-in rigs."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, FormatVersion, Settings
from robot_stack.core.errors import unknown
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.config.arm import ArmSpec, PiperArmSpec, SimArmSpec
from robot_stack.robot.config.camera import CameraSpec, DeviceCameraSpec, RealSenseSpec, SimCameraSpec
from robot_stack.robot.config.emulation import EmulatedCamera, EmulationSpec
from robot_stack.robot.config.measured import Measured
from robot_stack.robot.config.teleop import KeyboardSpec, LeaderSpec, PedalSpec, TeleopSpec

Robot = Literal["piper", "piper-emulated", "piper-twin"]

_TOPIC_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_KEYBOARD = KeyboardSpec(driver="keyboard")


class RigFile(Settings):
    format_version: FormatVersion = 1
    arm: ArmSpec
    cameras: dict[str, CameraSpec] = Field(min_length=1, max_length=8)
    inference_delay_s: float = Field(default=0.1, ge=0, le=10)
    """What one call of the policy costs in simulated time."""
    teleop: TeleopSpec = _KEYBOARD
    pedal: PedalSpec | None = None
    namespace: str = "robot_stack"
    emulation: EmulationSpec | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "RigFile":
        for name in self.cameras:
            _check_topic_word(name, "left or wrist_2", "cameras", name)
        _check_topic_word(self.namespace, "piper", "namespace")
        self._check_devices()
        if self.arm.driver == "twin":
            for key in ("teleop", "pedal", "emulation"):
                if getattr(self, key) != RigFile.model_fields[key].default:
                    raise ConfigError(
                        f"the simulator's arm takes no {key}; remove it, or use driver: piper.", key
                    )
        elif self.teleop.driver == "leader" and self.teleop.interface == self.arm.interface:
            message = "the leader and the arm have one interface; give it its own, or use shared_leader."
            raise ConfigError(message, "teleop", "interface")
        if self.emulation:
            self._check_emulation(self.emulation)
        return self

    def _check_devices(self) -> None:
        owners: dict[str, str] = {}
        for name, camera in self.cameras.items():
            if camera.driver == "realsense":
                if (owner := owners.setdefault(camera.serial, name)) != name:
                    message = f"{name} and {owner} have the same serial; `robot-stack doctor` lists them."
                    raise ConfigError(message, "cameras", name, "serial")
            elif self.arm.driver == "piper" and (camera.driver != "v4l2" or self.emulation):
                usable = "realsense" if self.emulation else "realsense or v4l2"
                message = f"a {camera.driver} camera cannot see this arm; use {usable}."
                raise ConfigError(message, "cameras", name, "driver")

    def _check_emulation(self, emulation: EmulationSpec) -> None:
        for name in [*emulation.cameras, *(fault.camera for fault in emulation.faults if fault.camera)]:
            if name not in self.cameras:
                raise ConfigError(unknown("camera", name, self.cameras), "emulation")
        for name in self.cameras:
            if name not in emulation.cameras:
                message = f"the camera {name!r} has no place in the emulation; give it a position_m."
                raise ConfigError(message, "emulation", "cameras")


def _check_topic_word(name: str, example: str, *location: str) -> None:
    if not _TOPIC_WORD.fullmatch(name) or len(name) > 40:
        raise ConfigError(f"{name!r} cannot name a ROS topic; use a short name such as {example}.", *location)


class RigSpec(RigFile):
    """A rig file, with what has been measured of its cameras."""

    folder: Path = Path()
    """Where measurements are kept."""
    measured: dict[str, Measured] = Field(default_factory=dict)

    @property
    def robot(self) -> Robot:
        return "piper-twin" if self.arm.driver == "twin" else "piper-emulated" if self.emulation else "piper"

    @property
    def is_jogged(self) -> bool:
        """Whether teleop is by keys or sticks, and not by a leader arm."""
        return self.is_free_running and self.teleop.driver in ("keyboard", "gamepad")

    @property
    def operator(self) -> str:
        """What moves the arm in a demo."""
        return "scripted" if self.needs_simulator and not self.is_jogged else self.teleop.driver

    @property
    def piper(self) -> PiperArmSpec:
        assert self.arm.driver == "piper"
        return self.arm

    @property
    def is_free_running(self) -> bool:
        """Whether each device keeps its own pace. Otherwise all follow the simulator's ticks."""
        return self.arm.driver == "piper"

    @property
    def is_attended(self) -> bool:
        """Whether a person must ask for every motion, and judge every outcome."""
        return self.is_free_running and (self.emulation is None or self.emulation.attended)

    @property
    def is_live(self) -> bool:
        """Whether some device runs on real time, which a simulation must then follow."""
        return any(isinstance(camera, DeviceCameraSpec) for camera in self.cameras.values())

    @property
    def needs_simulator(self) -> bool:
        return self.robot != "piper"

    @property
    def calibration(self) -> dict[str, Calibration]:
        """Of each camera that has one: measured, or else exactly known because the simulator draws it."""
        known = {}
        for name, camera in self.cameras.items():
            if hand_eye := self.measured_of(name).hand_eye:
                known[name] = hand_eye.calibration
            elif camera.driver == "twin":
                known[name] = camera.calibration
            elif camera.driver == "realsense" and self.emulation and not self.emulation.attended:
                known[name] = self.emulation.cameras[name].calibration_at(camera.width, camera.height)
        return known

    def measured_of(self, camera: str) -> Measured:
        return self.measured.get(camera, Measured())


_PLACES = {"left": (0.62, 0.42, 0.42), "right": (0.62, -0.42, 0.42)}

SIM_RIG = RigSpec(
    arm=SimArmSpec(driver="twin"),
    cameras={name: SimCameraSpec(driver="twin", position_m=place) for name, place in _PLACES.items()},
)

EMULATED_RIG = RigSpec(
    arm=PiperArmSpec(driver="piper"),
    cameras={
        name: RealSenseSpec(driver="realsense", serial=f"emulated-{name}", rate_hz=15) for name in _PLACES
    },
    teleop=LeaderSpec(driver="leader"),
    emulation=EmulationSpec(
        cameras={name: EmulatedCamera(position_m=place) for name, place in _PLACES.items()}
    ),
)
