"""How small a slip of each joint the cameras catch, and how often they raise a false alarm.

The emulated rig's cameras take a reference of the arm at home. The scene then changes, and the arm returns.
A slip is caught unless the cameras rule out a slip in all six joints. Every slip comes with all the
nuisances at once. The thresholds were tuned on seeds below 100.
"""

import math
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
from common import parser_for
from numpy.random import Generator

from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.core.types import Image, Joints
from robot_stack.datasets.study import Study
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.props import HALF_SIZE_M
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.messages import Snapshot
from robot_stack.vision.slip_check import ELSEWHERE_M, SlipCheck

RIG = load_rig("emulated", ["left", "right", "wrist"])
CAMERAS = {"left and right": ("left", "right"), "left": ("left",), "wrist": ("wrist",)}
NUISANCES = ("objects", "background", "lighting", "clutter", "play", "calibration")
SLIPS_DEG = (0.5, 1, 2, 3, 5, 20)

_BACKGROUNDS = (None, "yellow_cloth", "blue_cloth", "red_cloth", "white_cloth", "black_cloth")
_PLAY_DEG, _CALIBRATION_M = 0.03, 0.004
"""Standard deviations: of each joint's true angle about the reported one, and of a camera's place."""


class Cases(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._renderers = {
            name: self.enter_context(closing(Renderer(RIG.emulated_calibration(name), RIG.simulated_arm)))
            for name in RIG.cameras
        }
        with tempfile.TemporaryDirectory() as folder:
            self._spec = Study.create(Path(folder) / "study", "object-background").spec

    def passes(self, rng: Generator, nuisances: Collection[str], slips: Sequence[Joints]) -> np.ndarray:
        """(slips, sets of cameras): whether the arm passes for sound, in one random case."""
        before, home = self._scene(rng), RIG.arm.home
        after = (self._scene(rng) if "objects" in nuisances else before).model_copy(
            update={
                "background": _pick(rng, _BACKGROUNDS) if "background" in nuisances else before.background
            }
        )
        play = np.append(rng.normal(0, math.radians(_PLAY_DEG), 6), 0) * ("play" in nuisances)
        in_place = {}
        for name in RIG.cameras:
            clutter = _blotches(rng) if "clutter" in nuisances and name != "wrist" else None
            elsewhere, reference = (
                _exposed(rng, self._draw(name, before, pose, clutter), 0) for pose in (_on_the_way(rng), home)
            )
            camera = RIG.emulated_calibration(name)
            if "calibration" in nuisances and isinstance(camera, Calibration):
                frame = np.array(camera.frame)
                frame[:3, 3] += rng.normal(0, _CALIBRATION_M, 3)
                camera = Calibration.of(camera, frame)
            check = SlipCheck(RIG.arm.kinematics, camera, 0.0, home, reference, elsewhere)
            images = (self._draw(name, after, home + play + slip, clutter) for slip in slips)
            change = 0.3 * ("lighting" in nuisances)
            in_place[name] = [check.in_place(_exposed(rng, image, change), home) for image in images]
        return np.array(
            [np.any([in_place[name] for name in names], axis=0).all(axis=1) for names in CAMERAS.values()]
        ).T

    def _scene(self, rng: Generator) -> Scene:
        return self._spec.demo_scene(Slot(_pick(rng, list(self._spec.base_cells)), int(rng.integers(10**6))))

    def _draw(self, name: str, scene: Scene, joints: Joints, clutter: Image | None) -> Image:
        """The `clutter` covers the table and the walls, and so lies behind the gripper."""
        poses = {
            key: (at.x_m, at.y_m, HALF_SIZE_M[2], math.cos(at.yaw_rad / 2), 0, 0, math.sin(at.yaw_rad / 2))
            for key, at in scene.objects.items()
        }
        renderer = self._renderers[name]
        image, depth_m = renderer.draw_with_depth(
            Snapshot(joints=joints.tolist(), objects=poses, scene=scene)
        )
        if clutter is None:
            return image
        camera, (down, across) = renderer.calibration, np.indices(depth_m.shape)
        x, y, z, height_m = camera.frame[2]
        rise = x * (across - camera.cx) / camera.fx + y * (down - camera.cy) / camera.fy + z
        return np.where(((height_m + depth_m * rise < 0.003) | (depth_m > 1.2))[..., None], clutter, image)


def _pick(rng: Generator, choices: Sequence):
    return choices[rng.integers(len(choices))]


def _on_the_way(rng: Generator) -> Joints:
    """The last pose on a way home, from the table or from the park pose, that counts as elsewhere."""
    model, home = RIG.arm.kinematics, RIG.arm.home
    start = _pick(rng, (RIG.arm.park_rad, (rng.uniform(-0.6, 0.6), 1.7, -1.2, 0, 1.1, 0)))
    path = np.linspace(home, [*start, home[6]], 100)
    return path[
        np.argmax(np.linalg.norm(model.tool_path(path) - model.tool_path(path[:1]), axis=1) > ELSEWHERE_M)
    ]


def _blotches(rng: Generator) -> Image:
    cells = rng.integers(256, size=(int(rng.integers(8, 32)),) * 2 + (3,), dtype=np.uint8)
    return cv2.resize(cells, (640, 480), interpolation=_pick(rng, (cv2.INTER_NEAREST, cv2.INTER_CUBIC)))


def _exposed(rng: Generator, image: Image, change: float) -> Image:
    """Gain, gamma, light from one side, sensor noise and JPEG."""
    gain, gamma, tilt = 1 + rng.uniform(-change, change, 3)
    levels = cv2.LUT(image, (255 * gain * np.linspace(0, 1, 256) ** gamma).astype(np.float32))
    levels *= np.linspace(tilt, 2 - tilt, image.shape[1], dtype=np.float32)[:, None]
    levels += rng.standard_normal((*image.shape[:2], 1), np.float32) * np.float32(rng.uniform(1, 4))
    return decode_jpeg(encode_jpeg(np.clip(levels, 0, 255).astype(np.uint8)))


def _slip(rng: Generator, joint: int, degrees: float) -> Joints:
    return np.eye(7)[joint] * math.radians(degrees) * rng.choice((-1, 1))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="?", type=int, default=20, help="in each row")
    parser.add_argument("seed", nargs="?", type=int, default=1000)
    arguments = parser.parse_args()
    count, sizes = (1, (5,)) if arguments.tiny else (arguments.cases, SLIPS_DEG)
    rows = {"nothing": (), **{each: (each,) for each in NUISANCES}, "everything": NUISANCES}
    rng = np.random.default_rng(arguments.seed)
    with Cases() as cases:
        print(f"{'False alarms, with a change of':32}" + "".join(f"{name:>16}" for name in CAMERAS))
        for label, nuisances in list(rows.items())[-1 if arguments.tiny else 0 :]:
            alarms = sum(~cases.passes(rng, nuisances, [np.zeros(7)])[0] for _ in range(count))
            print(f"{label:32}" + "".join(f"{f'{each}/{count}':>16}" for each in alarms), flush=True)
        grid = [(joint, size) for joint in range(6) for size in sizes]
        caught = sum(
            ~cases.passes(rng, NUISANCES, [_slip(rng, *each) for each in grid]) for _ in range(count)
        ).reshape(6, len(sizes), -1)
    for column, name in enumerate(CAMERAS):
        print(f"\n{f'Caught of {count}, by {name}':32}" + "".join(f"{f'{size}°':>6}" for size in sizes))
        for joint in range(6):
            print(f"{f'joint{joint + 1}':32}" + "".join(f"{each:>6}" for each in caught[joint, :, column]))


if __name__ == "__main__":
    main()
