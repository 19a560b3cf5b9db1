"""How accurate the three calibrations are: on real photos, and against the simulator's truth."""

from contextlib import closing
from pathlib import Path

import numpy as np
from common import parser_for
from scipy.spatial.transform import Rotation

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.drivers.mujoco.board import showing_poses, waving_poses
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.calibration import AnyCalibration, Calibration, WristCalibration, look_at
from robot_stack.robot.config.camera_info import read_camera_info
from robot_stack.robot.config.viewpoint import Viewpoint
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import PIPER
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetector, parse_board
from robot_stack.vision.calibration.hand_eye import HandEyeFit, fit_hand_eye
from robot_stack.vision.calibration.latency import fit_latency
from robot_stack.vision.calibration.views import fit_source

PHOTOS = Path(__file__).resolve().parents[2] / "shared" / "data" / "charuco_photos"
PLACEMENTS = 12
TRIALS = 20
JOINT_NOISE_DEG = 0.15
"""On each joint. It puts the flange out by about 1.5 mm and 0.35 degrees, as on a real arm."""


def photos(folder: Path) -> None:
    if not folder.is_dir():
        print(f"Photos: skipped, as there is no {folder}")
        return
    fit = fit_source(parse_board("5x7", "6x6_250", 40, 20), folder)
    ours, published = fit.intrinsics, read_camera_info(folder / "tutorial_camera_charuco.yml")
    print(
        f"Photos: fx {ours.fx:.1f} ({ours.fx / published.fx - 1:+.1%} on the published fit), "
        f"fy {ours.fy:.1f} ({ours.fy / published.fy - 1:+.1%}), residual {fit.residual_px:.2f} px"
    )


def sight(camera: AnyCalibration, poses) -> list:
    detector = BoardDetector(DEFAULT_BOARD)
    board = {"board": DEFAULT_BOARD, "board_on_table": isinstance(camera, WristCalibration)}
    snapshots = (Snapshot(joints=pose, objects={}, scene=None, **board) for pose in poses)
    with closing(Renderer(camera)) as renderer:
        return [detector.find(decode_jpeg(encode_jpeg(renderer.draw(each)))) for each in snapshots]


def views_of(camera: AnyCalibration) -> list:
    poses = showing_poses(PIPER, DEFAULT_BOARD, camera)
    return [(pose, seen) for pose, seen in zip(poses, sight(camera, poses), strict=True) if seen]


def miss(found: AnyCalibration, truth: AnyCalibration) -> tuple[float, float]:
    """In millimetres and degrees."""
    step = np.linalg.inv(truth.frame) @ found.frame
    return np.linalg.norm(step[:3, 3]) * 1000, np.degrees(Rotation.from_matrix(step[:3, :3]).magnitude())


def fit_for(camera: AnyCalibration, views: list) -> HandEyeFit:
    views = [(PIPER.flange_pose(joints), seen) for joints, seen in views]
    return fit_hand_eye(camera, views, on_wrist=isinstance(camera, WristCalibration))


def summarise(title: str, truth_and_views: list) -> None:
    misses = []
    for camera, views in truth_and_views:
        try:
            misses.append(miss(fit_for(camera, views).calibration, camera))
        except RobotStackError as error:
            print(f"  Refused: {error}")
    (mm, deg), (worst_mm, worst_deg) = np.median(misses, axis=0), np.max(misses, axis=0)
    print(
        f"{title}: {len(misses)} of {len(truth_and_views)} fitted; median {mm:.2f} mm, {deg:.3f} deg; "
        f"worst {worst_mm:.2f} mm, {worst_deg:.3f} deg"
    )


def latency_miss_ms(
    camera: AnyCalibration, fitted: AnyCalibration, latency_s: float, seconds: float
) -> float:
    """The arm swings for this long, with the arm at 100 Hz and the camera at 15."""
    start, end = waving_poses(PIPER, DEFAULT_BOARD, camera)
    arm_s, frames_s = np.arange(0, seconds, 0.01), np.arange(0.003, seconds, 1 / 15)
    states, shown = (start + np.outer(np.sin(s * np.pi / 2) ** 2, end - start) for s in (arm_s, frames_s))
    stamped = zip(frames_s + latency_s, sight(camera, shown), strict=True)
    fit = fit_latency(
        fitted,
        list(map(to_ns, arm_s)),
        PIPER.flange_pose(states),
        [(to_ns(s), seen) for s, seen in stamped if seen],
    )
    return (fit.latency_s - latency_s) * 1000


def placement(rng: np.random.Generator) -> Calibration:
    """In front of or beside the table's middle, 0.55 to 0.75 m from it."""
    bearing, rise = np.radians([rng.uniform(-100, 100), rng.uniform(25, 65)])
    aim = np.array([0.32, 0.0, 0.08]) + rng.uniform(-0.03, 0.03, 3)
    away = np.array([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)])
    return look_at(aim + rng.uniform(0.55, 0.75) * away, aim, rng.uniform(36, 50), 640, 480)


def wrist_mount(rng: np.random.Generator) -> WristCalibration:
    """Within 2 cm of the simulator's usual mount, and aimed near the fingertips or beyond them."""
    position_m = np.array([-0.07, 0.0, 0.03]) + rng.uniform(-0.02, 0.02, 3)
    aim_m = (*rng.uniform(-0.02, 0.02, 2), rng.uniform(0.15, 0.3))
    mount = Viewpoint(position_m=position_m.tolist(), aim_m=aim_m, fov_deg=rng.uniform(58, 80))
    return mount.on_wrist(PIPER, 640, 480)


def measure(name: str, camera: AnyCalibration, latency_s: float, swing_s: float) -> list:
    """Prints the errors of both fits for one camera, and gives its views."""
    views = views_of(camera)
    fit = fit_for(camera, views)
    mm, deg = miss(fit.calibration, camera)
    print(f"Hand-eye, {name}: {mm:.2f} mm, {deg:.3f} deg; {fit.views} views, {fit.residual_px:.2f} px")
    miss_ms = latency_miss_ms(camera, fit.calibration, latency_s, swing_s)
    print(f"Latency, {name}: {miss_ms:+.2f} ms from the true {latency_s * 1000:.0f} ms")
    return views


def with_joint_noise(views: list, rng: np.random.Generator) -> list:
    return [(pose + rng.normal(0, np.radians(JOINT_NOISE_DEG), 7), seen) for pose, seen in views]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "photos", nargs="?", type=Path, default=PHOTOS, help="OpenCV's ChArUco tutorial photos"
    )
    parser.add_argument("seed", nargs="?", type=int, default=1, help="draws the camera placements")
    arguments = parser.parse_args()
    latencies_s, swing_s, trials, placements = (
        ((0.083,), 5, 1, 1) if arguments.tiny else ((0.083, -0.027), 10, TRIALS, PLACEMENTS)
    )
    photos(arguments.photos)
    rng = np.random.default_rng(arguments.seed)
    noisy = []
    for (name, spec), latency_s in zip(SIM_RIG.cameras.items(), latencies_s, strict=False):
        camera = spec.model_copy(update={"width": 640, "height": 480}).calibration
        views = measure(name, camera, latency_s, swing_s)
        noisy += [(camera, with_joint_noise(views, rng)) for _ in range(trials)]
    summarise(f"Hand-eye, joints out by {JOINT_NOISE_DEG} deg", noisy)
    cameras = [placement(rng) for _ in range(placements)]
    summarise("Hand-eye, random placements", [(camera, views_of(camera)) for camera in cameras])

    wrist = Viewpoint().on_wrist(PIPER, 640, 480)
    views = measure("wrist", wrist, latencies_s[0], swing_s)
    noisy = [(wrist, with_joint_noise(views, rng)) for _ in range(2 * trials)]
    summarise(f"Eye-in-hand, joints out by {JOINT_NOISE_DEG} deg", noisy)
    mounts = [wrist_mount(rng) for _ in range(placements)]
    summarise("Eye-in-hand, random mounts", [(camera, views_of(camera)) for camera in mounts])


if __name__ == "__main__":
    main()
