"""A rig as a whole. `drivers/rig_file.py` reads one from a file."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Address
from pathlib import Path

from pydantic import Field, SerializeAsAny, model_validator

from robot_stack.core.clock import Pacing
from robot_stack.core.config import ConfigError, FormatVersion, Settings
from robot_stack.core.errors import unknown
from robot_stack.core.extras import Extra
from robot_stack.robot.calibration import AnyCalibration, Calibration, WristCalibration
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.config.camera import CameraSpec, DeviceCameraSpec
from robot_stack.robot.config.emulation import EmulationSpec
from robot_stack.robot.config.measured import Measured
from robot_stack.robot.config.teleop import PedalSpec, TeleopSpec
from robot_stack.robot.models import MODELS, ArmModel

_TOPIC_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_HOST_NAME = re.compile(r"(?![\d.]+$)[A-Za-z0-9][A-Za-z0-9.-]{0,252}")


class RigKeys(Settings):
    """The keys of a rig file."""

    format_version: FormatVersion = 1
    arm: SerializeAsAny[ArmSpec]
    cameras: dict[str, SerializeAsAny[CameraSpec]] = Field(min_length=1, max_length=8)
    inference_delay_s: float = Field(default=0.1, ge=0, le=10)
    """What one call of the policy costs in lock-step."""
    teleop: SerializeAsAny[TeleopSpec]
    pedal: PedalSpec | None = None
    namespace: str = "robot_stack"
    ros_peers: tuple[str, ...] = ()
    """Other PCs whose ROS nodes take part in a physical rig's runs."""
    emulation: EmulationSpec | None = None

    @property
    def device_cameras(self) -> dict[str, DeviceCameraSpec]:
        """The cameras that are physical or emulated devices."""
        return {name: each for name, each in self.cameras.items() if isinstance(each, DeviceCameraSpec)}

    @model_validator(mode="after")
    def _consistent(self) -> "RigKeys":
        for name in self.cameras:
            _check_topic_word(name, "left or wrist_2", "cameras", name)
        _check_topic_word(self.namespace, "piper", "namespace")
        if strange := [peer for peer in self.ros_peers if not _is_one_pc(peer)]:
            message = f"{strange[0]!r:.60} is not one PC; list each by its IPv4 address or its host name."
            raise ConfigError(message, "ros_peers")
        self._check_cameras()
        if self.arm.is_simulated:
            given = {"teleop": not self.teleop.key_step_m, "pedal": self.pedal, "emulation": self.emulation}
            if key := next((key for key, value in given.items() if value), None):
                raise ConfigError(f"the simulated arm takes no {key}; remove it, or use driver: piper.", key)
        elif getattr(self.teleop, "interface", None) == getattr(self.arm, "interface", ""):
            message = "the leader and the arm have one interface; give it its own, or use shared_leader."
            raise ConfigError(message, "teleop", "interface")
        if self.emulation:
            self._check_emulation(self.emulation)
        return self

    def _check_cameras(self) -> None:
        owners: dict[str, str] = {}
        for name, camera in self.cameras.items():
            device = self.device_cameras.get(name)
            if not (self.arm.is_simulated or (device and (device.has_emulator or not self.emulation))):
                usable = "realsense" if self.emulation else "a physical camera, such as realsense or v4l2"
                message = f"a {camera.driver} camera cannot see this arm; use {usable}."
                raise ConfigError(message, "cameras", name, "driver")
            if device and (owner := owners.setdefault(device.device, name)) != name:
                message = f"{name} and {owner} have the same serial or path; `robot-stack doctor` lists them."
                raise ConfigError(message, "cameras", name, "serial")

    def _check_emulation(self, emulation: EmulationSpec) -> None:
        for name in [*emulation.cameras, *(fault.camera for fault in emulation.faults if fault.camera)]:
            if name not in self.cameras:
                raise ConfigError(unknown("camera", name, self.cameras), "emulation")
        for name, camera in self.cameras.items():
            if name not in emulation.cameras and not camera.is_on_wrist:
                message = f"the camera {name!r} has no place in the emulation; give it a position_m."
                raise ConfigError(message, "emulation", "cameras")
            emulation.camera(name).check_mount(camera.is_on_wrist, "emulation", "cameras", name)


def _is_one_pc(peer: str) -> bool:
    """A multicast address would open the rig to every PC that listens to it."""
    try:
        address = IPv4Address(peer)
    except ValueError:
        return bool(_HOST_NAME.fullmatch(peer))
    return not (address.is_multicast or address.is_unspecified or address.is_reserved)


def _check_topic_word(name: str, example: str, *location: str) -> None:
    if not _TOPIC_WORD.fullmatch(name) or len(name) > 40:
        raise ConfigError(f"{name!r} cannot name a ROS topic; use a short name such as {example}.", *location)


class RigSpec(RigKeys):
    """A rig, with what has been measured of its cameras."""

    folder: Path = Path()
    """Where measurements are kept."""
    measured: dict[str, Measured] = Field(default_factory=dict)

    def pacing(self, rate_hz: float) -> Pacing:
        """A simulated arm runs in lock-step, at the study's `rate_hz`. Any other rig runs freely."""
        return Pacing(rate_hz, self.inference_delay_s) if self.arm.is_simulated else Pacing()

    @property
    def robot(self) -> str:
        """The name that this rig's episodes store."""
        return f"{self.arm.robot}-emulated" if self.emulation else self.arm.robot

    @property
    def needs_simulator(self) -> bool:
        return self.arm.is_simulated or self.emulation is not None

    @property
    def simulated_arm(self) -> ArmModel:
        """The arm in the simulator. An emulation can have another one than `arm.model` says."""
        return MODELS[(self.emulation and self.emulation.model) or self.arm.model]

    @property
    def has_scripted_operator(self) -> bool:
        """Whether the simulator's script moves the arm in a demo, directly or by an emulated leader."""
        return self.arm.is_simulated or (self.emulation is not None and self.teleop.mode != "jog")

    @property
    def is_jogged(self) -> bool:
        """Whether the operator moves the arm by keys or sticks, and not by a leader arm or a script."""
        return self.teleop.mode == "jog" and not self.has_scripted_operator

    @property
    def operator(self) -> str:
        """What moves the arm in a demo, as its episode stores it."""
        return "scripted" if self.has_scripted_operator else self.teleop.driver

    @property
    def is_attended(self) -> bool:
        """Whether a person must ask for every motion, and judge every outcome."""
        return self.emulation.attended if self.emulation else not self.needs_simulator

    @property
    def extras(self) -> list[Extra]:
        """The optional dependencies that its drivers need."""
        needed = [extra for each in (self.arm, self.teleop, *self.cameras.values()) for extra in each.extras]
        if self.needs_simulator:
            needed.append("sim")
        return list(dict.fromkeys(needed))

    @property
    def calibration(self) -> dict[str, Calibration]:
        """Of each fixed camera that has one, where no study moves it between positions."""
        return self.calibration_at({})

    def calibration_at(self, positions: Mapping[str, str]) -> dict[str, Calibration]:
        """Of each fixed camera that has one, while the cameras in `positions` stand at those."""
        known = {name: self.calibration_of(name, positions.get(name)) for name in self.cameras}
        return {name: each for name, each in known.items() if isinstance(each, Calibration)}

    @property
    def wrist_calibration(self) -> dict[str, WristCalibration]:
        known = {name: self.calibration_of(name) for name in self.cameras}
        return {name: each for name, each in known.items() if isinstance(each, WristCalibration)}

    def calibration_of(self, camera: str, position: str | None = None) -> AnyCalibration | None:
        """As it was measured, or else exactly known because the simulator draws it."""
        if hand_eye := self.measured_of(camera).hand_eye_at(position):
            return hand_eye.calibration
        if self.emulation and not self.is_attended:
            return self.emulated_calibration(camera, position)
        return self.cameras[camera].known_calibration(self.simulated_arm, position)

    def emulated_calibration(self, camera: str, position: str | None = None) -> AnyCalibration:
        """The truth about an emulated camera, which an attended rig keeps from its episodes."""
        assert self.emulation is not None
        spec, viewpoint = self.device_cameras[camera], self.emulation.camera(camera)
        if spec.is_on_wrist:
            return viewpoint.on_wrist(self.simulated_arm, spec.width, spec.height)
        return viewpoint.calibration_at(spec.width, spec.height, position)

    def measured_of(self, camera: str) -> Measured:
        return self.measured.get(camera, Measured())
