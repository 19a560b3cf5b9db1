"""Views of the calibration board, for cameras whose true calibration is known."""

from contextlib import closing

import numpy as np
from standard_arm import link_frames

from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.drivers.mujoco.board import board_to_gripper, showing_poses
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import PIPER
from robot_stack.robot.projection import to_pixels
from robot_stack.vision.calibration.boards import DEFAULT_BOARD, BoardDetection

CAMERAS = {
    name: spec.model_copy(update={"width": 640, "height": 480}).calibration
    for name, spec in SIM_RIG.cameras.items()
}
LENS = CAMERAS["left"].model_copy(update={"distortion": (-0.2, 0.1, 0.001, -0.002, 0.0)})
POINTS_M = np.array([(x, y, 0) for y in range(1, 7) for x in range(1, 5)]) * 0.03
GRIP = board_to_gripper(DEFAULT_BOARD)


def detection(board_in_camera, rng, noise_px=0.15, scale=1.0):
    pixels = to_pixels(LENS, scale * POINTS_M @ board_in_camera[:3, :3].T + board_in_camera[:3, 3])
    return BoardDetection(np.arange(24), pixels + rng.normal(0, noise_px, pixels.shape), POINTS_M)


def held(joints, rng, grip=GRIP, **options):
    return detection(np.linalg.inv(LENS.camera_to_base) @ link_frames(joints)[-1] @ grip, rng, **options)


def flanges(poses):
    return list(PIPER.flange_pose(np.array(poses)))


def render_views():
    """For each simulated camera, the poses that show it the board, and its images of them."""
    result = {}
    for name, camera in CAMERAS.items():
        poses = showing_poses(PIPER, DEFAULT_BOARD, camera)
        snapshots = [Snapshot(joints=pose, objects={}, scene=None, board=DEFAULT_BOARD) for pose in poses]
        with closing(Renderer(camera)) as renderer:
            result[name] = poses, [decode_jpeg(encode_jpeg(renderer.draw(each))) for each in snapshots]
    return result
