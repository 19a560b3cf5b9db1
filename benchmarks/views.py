"""The viewpoint check's rates of false alarms on nuisances, and of detection on bumped cameras.

The thresholds were tuned on seeds below 100. Every bump comes with all the nuisances at once.
Set OMP_NUM_THREADS=1 for the timings.
"""

import math
import re
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from common import parser_for
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from robot_stack.core.images import from_bgr
from robot_stack.core.types import Floats, Image
from robot_stack.datasets.study import SCENE_TEMPLATES, Study
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Placement, Scene
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.props import HALF_SIZE_M
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.calibration import Calibration, look_at
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import PIPER
from robot_stack.vision.viewpoint_check import check_views

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NUISANCES = ("objects", "arm", "plain background", "patterned background", "hand", "exposure", "jitter")
_TURNS = {"tilt": 0, "pan": 1, "roll": 2}
_SLIDES = {"sideways": 0, "vertical": 1, "forward": 2}
_BACKGROUNDS = (None, "yellow_cloth", "blue_cloth", "red_cloth", "white_cloth", "black_cloth")
_BACKGROUND_PX = 384


@dataclass(frozen=True)
class Bump:
    kind: str = "none"
    size: float = 0
    """Degrees or centimetres, with a random sign."""

    def applied(self, camera: Calibration, rng: Generator) -> Calibration:
        step, size = np.eye(4), self.size * rng.choice((-1, 1))
        if self.kind in _TURNS:
            step[:3, :3] = Rotation.from_rotvec(np.eye(3)[_TURNS[self.kind]] * math.radians(size)).as_matrix()
        elif self.kind in _SLIDES:
            step[_SLIDES[self.kind], 3] = size / 100
        elif self.kind == "knock":  # As many degrees as centimetres, each about a random axis.
            axis, way = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
            step[:3, :3] = Rotation.from_rotvec(axis * math.radians(size)).as_matrix()
            step[:3, 3] = way * size / 100
        frame = np.array(camera.camera_to_base) @ step
        return camera.model_copy(update={"camera_to_base": tuple(map(tuple, frame.tolist()))})


@dataclass(frozen=True)
class Case:
    references: dict[str, Image]
    image: Image
    """From the camera `it`. The other reference is called `other`."""
    shift_px: Floats
    """How far the camera's turn took the image's centre, right and down."""


class SimCases:
    """Either camera of the `sim` rig, at either size, on a scene of either template."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self._specs = [Study.create(Path(folder) / name, name).spec for name in SCENE_TEMPLATES]
        self._renderers: dict[Calibration, Renderer] = {}

    def draw(self, rng: Generator, nuisances: Collection[str], bump: Bump) -> Case:
        width, height = ((320, 240), (640, 480))[rng.integers(2)]
        size = {"width": width, "height": height}
        cameras = [camera.model_copy(update=size).calibration for camera in SIM_RIG.cameras.values()]  # type: ignore[union-attr]
        own, other = cameras[:: rng.choice((-1, 1))]
        template = int(rng.integers(len(self._specs)))
        before = self._scene(rng, template)
        after = _rearranged(rng, before, self._scene(rng, template)) if "objects" in nuisances else before
        if "plain background" in nuisances:
            after = after.model_copy(update={"background": _BACKGROUNDS[rng.integers(len(_BACKGROUNDS))]})
        old, new = _backgrounds(rng) if "patterned background" in nuisances else (None, None)
        joints = _any_pose(rng) if "arm" in nuisances else PIPER.home
        references = {
            "it": self._render(own, before, PIPER.home, old),
            "other": self._render(other, before, PIPER.home, old),
        }
        camera = other if bump.kind == "swap" else bump.applied(own, rng)
        image = self._render(camera, after, joints, new)
        if camera not in cameras:
            self._renderers.pop(camera).close()
        return Case(*_spoiled(rng, nuisances, references, image), _shift_px(own, camera))

    def close(self) -> None:
        for renderer in self._renderers.values():
            renderer.close()

    def _scene(self, rng: Generator, template: int) -> Scene:
        spec = self._specs[template]
        cells = list(spec.base_cells)
        return spec.demo_scene(Slot(cells[rng.integers(len(cells))], int(rng.integers(10**6))))

    def _render(
        self, camera: Calibration, scene: Scene, joints: Floats, background: "Background | None"
    ) -> Image:
        poses = {
            name: (at.x_m, at.y_m, HALF_SIZE_M[2], math.cos(at.yaw_rad / 2), 0, 0, math.sin(at.yaw_rad / 2))
            for name, at in scene.objects.items()
        }
        if camera not in self._renderers:
            self._renderers[camera] = Renderer(camera)
        snapshot = Snapshot(joints=joints.tolist(), objects=poses, scene=scene)
        image, depth_m = self._renderers[camera].draw_with_depth(snapshot)
        if background is None:
            return image
        upwards = np.array(camera.camera_to_base)[2]
        across = (np.arange(camera.width) - camera.cx) / camera.fx
        down = (np.arange(camera.height)[:, None] - camera.cy) / camera.fy
        height_m = upwards[3] + depth_m * (upwards[0] * across + upwards[1] * down + upwards[2])
        laid = background.laid(image, camera, centre_m=(0.33, 0), size_m=(0.46, 0.62))
        return np.where((abs(height_m) < 0.003)[..., None], laid, image)


class PhotoCases:
    """Real images, taken to be of a plane 0.6 m away. Objects and the arm are pasted on."""

    def __init__(self, data: Path = DATA) -> None:
        paths = sorted((data / "charuco_photos").glob("*.jpg"))
        photos = [from_bgr(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) for path in paths]  # type: ignore[arg-type]
        self.photos = photos + [
            np.asarray(cv2.resize(frame[25:145, 32:192], (640, 480), interpolation=cv2.INTER_CUBIC), np.uint8)
            for frame in list(_frames(data / "umi_cup.mp4"))[::80]  # Cropped to leave the lens's rim out.
        ]
        self._home = look_at((-0.3, 0, 0.52), (0, 0, 0), 56, 640, 480)
        self._cropped = look_at((-0.3, 0, 0.52), (0, 0, 0), 48, 640, 480)  # A bump shows no border.

    def draw(self, rng: Generator, nuisances: Collection[str], bump: Bump) -> Case:
        index = rng.integers(len(self.photos))
        own, other = self.photos[index], self.photos[(index + len(self.photos) // 2) % len(self.photos)]
        before, after = own, other if bump.kind == "swap" else own
        old, new = _backgrounds(rng) if "patterned background" in nuisances else (None, None)
        if "plain background" in nuisances and (old is None or rng.random() < 0.3):
            old, new = (
                Background(np.full((_BACKGROUND_PX, _BACKGROUND_PX, 3), rng.integers(256, size=3), np.uint8))
                for _ in range(2)
            )
        if old and new:
            before = old.laid(before, self._home, centre_m=(-0.06, 0), size_m=(0.34, 0.46))
            after = new.laid(after, self._home, centre_m=(-0.06, 0), size_m=(0.34, 0.46))
        if "objects" in nuisances:
            before, after = self._with_objects(rng, before, after)
        if "arm" in nuisances:
            before, after = _with_arm(rng, before), _with_arm(rng, after)
        references = {"it": self._seen(before, self._cropped), "other": self._seen(other, self._cropped)}
        camera = bump.applied(self._cropped, rng)
        image = self._seen(after, camera)
        return Case(*_spoiled(rng, nuisances, references, image), _shift_px(self._cropped, camera))

    def _with_objects(self, rng: Generator, before: Image, after: Image) -> tuple[Image, Image]:
        before, after = before.copy(), after.copy()
        together = rng.integers(-40, 41, 2) if rng.random() < 0.5 else None
        for _ in range(5):
            size = rng.integers(40, 100)
            patch = self.photos[rng.integers(len(self.photos))][200 : 200 + size, 280 : 280 + size]
            place = rng.integers((100, 100), (440, 330))
            step = rng.integers(-40, 41, 2) if together is None else together
            for image, (x, y) in ((before, place), (after, place + step)):
                if rng.random() < 0.85:
                    image[y : y + size, x : x + size] = patch
        return before, after

    def _seen(self, photo: Image, camera: Calibration) -> Image:
        warp = _table_to_pixels(camera) @ np.linalg.inv(_table_to_pixels(self._home))
        return np.asarray(cv2.warpPerspective(photo, warp, (640, 480), borderMode=cv2.BORDER_REFLECT))


@dataclass(frozen=True)
class Background:
    texture: Image
    offset_m: tuple[float, float] = (0, 0)

    def laid(
        self, image: Image, camera: Calibration, centre_m: tuple[float, float], size_m: tuple[float, float]
    ) -> Image:
        to_table = np.diag([*np.divide(size_m, len(self.texture)), 1])
        to_table[:2, 2] = np.add(centre_m, self.offset_m) - np.divide(size_m, 2)
        warp, size = _table_to_pixels(camera) @ to_table, (camera.width, camera.height)
        laid = cv2.warpPerspective(self.texture, warp, size, image.copy(), borderMode=cv2.BORDER_TRANSPARENT)
        return np.asarray(laid, np.uint8)


def _table_to_pixels(camera: Calibration) -> Floats:
    return np.asarray(camera.matrix @ np.linalg.inv(np.array(camera.camera_to_base))[:3, [0, 1, 3]])


def _shift_px(before: Calibration, after: Calibration) -> Floats:
    ahead = np.array(after.camera_to_base)[:3, :3].T @ np.array(before.camera_to_base)[:3, 2]
    return np.asarray(after.fx * ahead[:2] / ahead[2])


def _backgrounds(rng: Generator) -> tuple[Background, Background]:
    """A patterned background, and the same or another one up to 3 cm away."""
    old = _pattern(rng)
    new = old if rng.random() < 0.7 else _pattern(rng)
    return Background(old), Background(new, (rng.uniform(-0.03, 0.03), rng.uniform(-0.03, 0.03)))


def _pattern(rng: Generator) -> Image:
    """Blotches, checks or stripes."""
    kind, count = rng.integers(3), int(rng.integers(12, 48))
    if kind == 0:
        cells = rng.integers(256, size=(count, count, 3))
    else:
        rows, columns = np.indices((count, count))
        colours = np.array([rng.integers(100, size=3), rng.integers(156, 256, size=3)])
        cells = colours[(rows + columns * (kind == 1)) % 2]
    interpolation = cv2.INTER_NEAREST if kind else cv2.INTER_CUBIC
    texture = cv2.resize(
        cells.astype(np.uint8), (_BACKGROUND_PX, _BACKGROUND_PX), interpolation=interpolation
    )
    return np.asarray(cv2.GaussianBlur(texture, (0, 0), 0.8), np.uint8)


def _rearranged(rng: Generator, scene: Scene, another: Scene) -> Scene:
    """Another scene's objects, or the same ones all pushed the same way."""
    if rng.random() < 0.5:
        return another.model_copy(update={"background": scene.background})
    x_m, y_m = rng.uniform(-0.04, 0.04, 2)

    def pushed(at: Placement) -> Placement:
        return Placement(x_m=at.x_m + x_m, y_m=at.y_m + y_m, yaw_rad=at.yaw_rad)

    objects = {name: pushed(at) for name, at in scene.objects.items()}
    return scene.model_copy(update={"objects": objects, "plate": pushed(scene.plate)})


def _any_pose(rng: Generator) -> Floats:
    """Anywhere above the table, turned at most a quarter turn from straight ahead."""
    while True:
        joints = rng.uniform(PIPER.lower, PIPER.upper)
        if abs(joints[0]) < math.pi / 2 and PIPER.link_frames(joints)[2:, 2, 3].min() > 0.08:
            return joints


def _with_arm(rng: Generator, image: Image) -> Image:
    image = image.copy()
    joints = [(560, 60), *(tuple(rng.integers((150, 40), (600, 350)).tolist()) for _ in range(2))]
    for start, end, grey in zip(joints, joints[1:], (200, 35), strict=False):
        cv2.line(image, start, end, (grey,) * 3, 45, cv2.LINE_AA)
    return image


def _with_hand(rng: Generator, image: Image) -> Image:
    """A forearm from any side, and a hand a third of the image long."""
    image = image.copy()
    height, width = image.shape[:2]
    palm, angle = rng.uniform(0.2, 0.8, 2) * (width, height), rng.uniform(0, math.tau)
    fingers = [(math.pi + spread, 0.22, 0.035) for spread in (-0.9, -0.35, -0.1, 0.15, 0.4)]
    for turn, length, thickness in [(0, 2, 0.14), (0, 0.02, 0.2), *fingers]:
        end = palm + length * height * np.array([math.cos(angle + turn), math.sin(angle + turn)])
        points = [tuple(point.astype(int).tolist()) for point in (palm, end)]
        cv2.line(image, points[0], points[1], (205, 150, 125), round(thickness * height), cv2.LINE_AA)
    return image


def _spoiled(
    rng: Generator, nuisances: Collection[str], references: dict[str, Image], image: Image
) -> tuple[dict[str, Image], Image]:
    if "hand" in nuisances:
        image = _with_hand(rng, image)
    if "jitter" in nuisances:
        angle, length_px = rng.uniform(0, math.tau), rng.uniform(0.3, 0.9)
        warp = np.array([[1, 0, length_px * math.cos(angle)], [0, 1, length_px * math.sin(angle)]])
        image = np.asarray(cv2.warpAffine(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE))
    if "exposure" in nuisances:
        references = references | {"it": _exposed(rng, references["it"], 0)}
        image = _exposed(rng, image, 0.3)
    return references, image


def _exposed(rng: Generator, image: Image, change: float) -> Image:
    """Gain and gamma, sensor noise, and JPEG."""
    gain, gamma = 1 + rng.uniform(-change, change, 2)
    levels = (255 * gain * np.linspace(0, 1, 256) ** gamma).astype(np.float32)
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 6)
    noisy = np.clip(cv2.LUT(image, levels) + noise, 0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)


def _frames(path: Path) -> Iterator[Image]:
    video = cv2.VideoCapture(str(path))
    while (read := video.read())[0]:
        yield from_bgr(read[1])
    video.release()


def rows() -> Iterator[tuple[str, Collection[str], Bump]]:
    for nuisance in NUISANCES:
        yield f"false alarm: {nuisance}", (nuisance,), Bump()
    yield "false alarm: all at once", NUISANCES, Bump()
    yield "named as a swap", NUISANCES, Bump("swap")
    for kind in _TURNS:
        for size in (1.5, 3):
            yield f"caught: {kind} {size} deg", NUISANCES, Bump(kind, size)
    for kind in _SLIDES:
        for size in (2, 3):
            yield f"caught: {kind} {size} cm", NUISANCES, Bump(kind, size)
    yield "caught: 2 deg and 2 cm, any axes", NUISANCES, Bump("knock", 2)
    yield "caught: 0.5 deg and 0.5 cm", NUISANCES, Bump("knock", 0.5)


def generator(label: str, seed: int, index: int) -> Generator:
    return np.random.default_rng([zlib.crc32(label.encode()), seed, index])


def advice(said: str, case: Case) -> str:
    """Whether following the message would undo at least two thirds of a pan or tilt."""
    ways = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}
    steps = [int(size) * np.array(ways[way]) for size, way in re.findall(r"(\d+) px (\w+)", said)]
    if not steps:
        return "not given"
    return (
        "right" if np.linalg.norm(sum(steps) - case.shift_px) < np.linalg.norm(case.shift_px) / 3 else "wrong"
    )


def measure(table: list[tuple[str, Collection[str], Bump]], count: int, seed: int) -> None:
    cv2.setNumThreads(1)
    times_ms: dict[bool, list[float]] = {False: [], True: []}
    with closing(SimCases()) as sim:
        sources: dict[str, SimCases | PhotoCases] = {"sim": sim}
        if DATA.is_dir():
            sources["photos"] = PhotoCases()
        else:
            print(f"Photos are left out, as {DATA} is absent.")
        hints: dict[str, Counter[str]] = {name: Counter() for name in sources}
        print(" " * 34 + "".join(f"{name:>9}" for name in sources))
        for label, nuisances, bump in table:
            print(f"{label:34}", end="")
            for name, source in sources.items():
                alarms = 0
                for index in range(count):
                    case = source.draw(generator(label, seed, index), nuisances, bump)
                    started = time.process_time()
                    said = check_views(case.references, {"it": case.image}).get("it", "")
                    times_ms[bool(said)].append((time.process_time() - started) * 1000)
                    alarms += "swapped" in said if bump.kind == "swap" else bool(said)
                    if bump.kind in ("pan", "tilt"):
                        hints[name][advice(said, case)] += 1
                print(f"{f'{alarms}/{count}':>9}", end="")
            print(flush=True)
    for result in ("right", "wrong", "not given"):
        shares = (f"{tally[result]}/{tally.total()}" for tally in hints.values())
        print(f"{f'shift of a pan or tilt: {result}':34}" + "".join(f"{share:>9}" for share in shares))
    for alarmed, times in times_ms.items():
        median, slow = np.percentile(times, (50, 95))
        print(f"{'Alarm' if alarmed else 'No alarm'}: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="?", type=int, default=8, help="in each row")
    parser.add_argument("seed", nargs="?", type=int, default=1000)
    arguments = parser.parse_args()
    table, count = (list(rows())[::6], 1) if arguments.tiny else (list(rows()), arguments.cases)
    measure(table, count, arguments.seed)


if __name__ == "__main__":
    main()
