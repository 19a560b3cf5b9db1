"""Images of the simulator."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.images import encode_depth, encode_jpeg
from robot_stack.core.types import Floats, Image, Mask
from robot_stack.drivers.mujoco import gl
from robot_stack.drivers.mujoco.bindings import mujoco
from robot_stack.drivers.mujoco.scene_model import FAR_M, NEAR_M, ModelKey, SceneModel
from robot_stack.drivers.mujoco.spec import SimCameraSpec
from robot_stack.robot.calibration import AnyCalibration, WristCalibration
from robot_stack.robot.messages import Frame, Snapshot
from robot_stack.robot.models import PIPER, ArmModel
from robot_stack.robot.sim_state import SimHandle

_MAX_GEOMS = 2000
_MAX_MODELS = 8
_WRIST_NEAR_M = 0.01
"""A camera on the wrist sees the gripper from close by."""
_STILL = 1e-9
"""Metres or radians. OpenGL's single precision cannot show a smaller motion."""


class Renderer:
    """Draws snapshots through one camera. Set `calibration` to move it; its optics must stay the same.

    `fine` images have shadows, anti-aliasing and smooth shapes. They cost many times more, and are for
    people: no policy sees one.
    """

    def __init__(self, calibration: AnyCalibration, arm: ArmModel = PIPER, *, fine: bool = False) -> None:
        self.calibration, self._arm = calibration, arm
        self._near_m = _WRIST_NEAR_M if isinstance(calibration, WristCalibration) else NEAR_M
        self._fine = fine
        self._gl = gl.open_context()
        self._prepared: dict[ModelKey, tuple[SceneModel, Any, Any]] = {}
        self._viewport = mujoco.MjrRect(0, 0, calibration.width, calibration.height)
        self._options = mujoco.MjvOption()
        self._eye = mujoco.MjvCamera()
        self._eye.type, self._eye.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0

    def draw(self, snapshot: Snapshot) -> Image:
        return self._read(snapshot, None)

    def draw_with_depth(self, snapshot: Snapshot) -> tuple[Image, Floats]:
        """The image, and each pixel's distance along the camera's axis in metres."""
        buffer = np.empty((self.calibration.height, self.calibration.width), np.float32)
        image = self._read(snapshot, buffer)
        return image, self._near_m / (1 - buffer[::-1].astype(np.float64) * (1 - self._near_m / FAR_M))

    def mask_of(self, name: str, snapshot: Snapshot) -> Mask:
        """The pixels that show this object: those that are further away without it."""
        gone = snapshot.model_copy(update={"objects": {**snapshot.objects, name: (0, 0, -100, 1, 0, 0, 0)}})
        return np.asarray(self.draw_with_depth(gone)[1] > self.draw_with_depth(snapshot)[1])

    def _read(self, snapshot: Snapshot, depth: NDArray[np.float32] | None) -> Image:
        self._gl.make_current()
        world, scene, context = self._prepare(
            ModelKey.of(snapshot.scene, snapshot.board, snapshot.board_on_table)
        )
        world.restore(snapshot)
        self._place_camera(world.model, snapshot)
        mujoco.mj_kinematics(world.model, world.data)
        mujoco.mj_camlight(world.model, world.data)
        mujoco.mjv_updateScene(
            world.model, world.data, self._options, None, self._eye, mujoco.mjtCatBit.mjCAT_ALL, scene
        )
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        mujoco.mjr_render(self._viewport, scene, context)
        pixels = np.empty((self.calibration.height, self.calibration.width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, depth, self._viewport, context)
        return np.asarray(cv2.flip(pixels, 0))

    def close(self) -> None:
        self._gl.make_current()
        self._forget()
        self._gl.free()
        del self._gl  # Kept until the interpreter exits, an OSMesa context prints a traceback.

    def _forget(self) -> None:
        for _, _, context in self._prepared.values():
            context.free()
        self._prepared.clear()

    def _prepare(self, key: ModelKey) -> tuple[SceneModel, Any, Any]:
        if key not in self._prepared:
            if len(self._prepared) == _MAX_MODELS:
                self._forget()
            world = SceneModel(self._arm, key)
            self._fit_camera(world.model)
            quality = world.model.vis.quality
            quality.numslices, quality.numstacks, quality.numquads = (32, 16, 1) if self._fine else (10, 4, 1)
            quality.offsamples, quality.shadowsize = (4, 2 * self.calibration.width) if self._fine else (0, 0)
            scene = mujoco.MjvScene(world.model, _MAX_GEOMS)
            scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = self._fine
            scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
            context = mujoco.MjrContext(world.model, mujoco.mjtFontScale.mjFONTSCALE_50)
            self._prepared[key] = world, scene, context
        return self._prepared[key]

    def _place_camera(self, model: Any, snapshot: Snapshot) -> None:
        placed = self.calibration
        if isinstance(placed, WristCalibration):
            placed = placed.at(self._arm.flange_pose(np.array(snapshot.joints)))
        frame = np.array(placed.camera_to_base)
        model.cam_pos[0] = frame[:3, 3]
        # MuJoCo's cameras have y up and look along -z.
        mujoco.mju_mat2Quat(model.cam_quat[0], (frame[:3, :3] * (1, -1, -1)).ravel())

    def _fit_camera(self, model: Any) -> None:
        optics = self.calibration
        model.vis.map.znear = self._near_m
        model.cam_fovy[0] = math.degrees(2 * math.atan(optics.height / 2 / optics.fy))
        model.vis.global_.offwidth, model.vis.global_.offheight = optics.width, optics.height


class SimCamera:
    """Takes one image of the simulator each tick. While nothing moves, it repeats the last one."""

    def __init__(self, name: str, spec: SimCameraSpec, arm: ArmModel, sim: SimHandle) -> None:
        self._name, self._spec, self._arm, self._sim = name, spec, arm, sim
        self.intrinsics = spec.known_calibration(arm)
        self._renderer = Renderer(self.intrinsics, arm)
        self._position: str | None = None
        self._number = -1
        self._drawn: Snapshot | None = None
        self._encoded: tuple[bytes, bytes | None] = b"", None

    def capture(self, now_ns: int) -> list[Frame]:
        self._number += 1
        state = self._sim.state()
        if (position := state.positions.get(self._name)) != self._position:
            self._position, self._drawn = position, None
            self._renderer.calibration = self._spec.known_calibration(self._arm, position)
        if self._drawn is None or not _look_alike(self._drawn, state.snapshot):
            self._drawn, self._encoded = state.snapshot, self._encode(state.snapshot)
        jpeg, depth_png = self._encoded
        return [Frame(now_ns, self._number, jpeg, None, depth_png)]

    def close(self) -> None:
        self._renderer.close()

    def _encode(self, snapshot: Snapshot) -> tuple[bytes, bytes | None]:
        if not self._spec.depth:
            return encode_jpeg(self._renderer.draw(snapshot)), None
        image, depth_m = self._renderer.draw_with_depth(snapshot)
        return encode_jpeg(image), encode_depth(np.round(1000 * depth_m).astype(np.uint16))


def _look_alike(one: Snapshot, other: Snapshot) -> bool:
    """Bodies at rest still tremble in the last digits, so two snapshots are seldom equal."""
    return (
        math.dist(one.joints, other.joints) < _STILL
        and (one.scene, one.board, one.board_on_table) == (other.scene, other.board, other.board_on_table)
        and all(math.dist(pose, other.objects[name]) < _STILL for name, pose in one.objects.items())
    )
