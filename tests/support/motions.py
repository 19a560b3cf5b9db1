"""Scripted motions of tasks that are not pick-and-place, as a person's uneven hand would make them."""

import itertools
import math
from contextlib import closing

import numpy as np
from scipy.spatial.transform import Rotation
from standard_arm import HOME, solve_ik, tool_pose

from robot_stack.core.images import encode_jpeg
from robot_stack.drivers.rig_file import Rig
from robot_stack.robot.messages import Frame, JointSample, Readings

OPEN, SHUT = 0.07, 0.005


def _circle(direction):
    turns = direction * np.linspace(0, 2 * math.pi, 9)
    return [(0.33 - 0.05 * math.cos(turn), 0.05 * math.sin(turn), 0.05, 0, SHUT) for turn in turns]


def _knob(angle):
    return [
        (0.3, 0, 0.12, 0, OPEN),
        (0.3, 0, 0.07, 0, OPEN),
        (0.3, 0, 0.07, 0, 0.03),
        (0.3, 0, 0.07, angle, 0.03),
    ]


def _slide(start, end):
    x, y, z = start, 0.12, 0.1
    return [(x, y, 0.15, 0, OPEN), (x, y, z, 0, OPEN), (x, y, z, 0, SHUT), (end, y, z, 0, SHUT)]


WAYPOINTS = {
    "drawer": _slide(0.37, 0.26),
    "close_drawer": _slide(0.26, 0.37),
    "towel": [
        (0.26, -0.17, 0.1, 0, OPEN),
        (0.26, -0.17, 0.03, 0, OPEN),
        (0.26, -0.17, 0.03, 0, SHUT),
        (0.32, -0.12, 0.13, 0, SHUT),
        (0.38, -0.07, 0.04, 0, SHUT),
        (0.38, -0.07, 0.04, 0, OPEN),
    ],
    "wipe_left": _circle(1),
    "wipe_right": _circle(-1),
    "knob_left": _knob(-1.2),
    "knob_right": _knob(1.2),
    "button": [(0.17, 0.24, 0.12, 0, SHUT), (0.17, 0.24, 0.04, 0, SHUT), (0.17, 0.24, 0.12, 0, SHUT)],
    "between": [(0.31, -0.02, 0.12, 0, OPEN), (0.31, -0.02, 0.06, 0, OPEN), (0.31, -0.02, 0.06, 0, SHUT)],
    "still": [],
}
"""Each is the tool's x, y and z, its turn about its own axis, and the gripper's width."""


def motion(name, rng, *, jitter_m=0.012, share=1.0):
    """Joints at 10 Hz, from home through the first `share` of the waypoints, at an uneven pace."""
    waypoints = WAYPOINTS[name][: math.ceil(share * len(WAYPOINTS[name]))]
    offset, rows = rng.uniform(-jitter_m, jitter_m, 3), [HOME] * rng.integers(2, 10)
    for *place, turn, width in waypoints:
        pose = tool_pose(HOME)
        bearing = Rotation.from_euler("z", math.atan2(place[1], place[0])).as_matrix()
        pose[:3, :3] = bearing @ pose[:3, :3] @ Rotation.from_euler("z", turn).as_matrix()
        pose[:3, 3] = place + offset + rng.normal(0, 0.003, 3)
        goal = np.append(solve_ik(pose, rows[-1])[:6], width)
        rows += list(np.linspace(rows[-1], goal, rng.integers(5, 15)))
    rows += [rows[-1]] * rng.integers(2, 10)
    return rows + rng.normal(0, 0.0002, (len(rows), 7))


def lab_rig(*cameras):
    device = {"driver": "realsense", "width": 320, "height": 240, "rate_hz": 10}
    arm = {"driver": "piper", "interface": "made_up0"}
    return Rig(arm=arm, cameras={name: device | {"serial": name} for name in cameras})


def act_out(session, rig, choose, key=lambda _: "keep"):
    """Runs each episode with the motion that `choose(status)` names, and gives what the operator was told."""
    rng, ticks, told = np.random.default_rng(3), itertools.count(1), []
    images = [encode_jpeg(rng.integers(60, 200, (24, 32, 3), np.uint8)) for _ in range(3)]

    def step(joints, **request):
        tick = next(ticks)
        sample, frame = JointSample(tick * 10**8, joints), Frame(tick * 10**8, tick, images[tick % 3])
        frames = {name: [frame] for name in rig.cameras}
        return session.step(Readings(tick * 10**8, [sample], [sample], frames, **request))

    with closing(session):
        while output := step(HOME):
            told.append((session.status, session.set_up, session.hint))
            for joints in motion(choose(session.status), rng):
                step(joints, request=output.request)
            while session.status.done == told[-1][0].done or session.status.stage != "running":
                if session.status.stage == "done":
                    break
                session.handle(key(told[-1][0]))
                step(joints, request=output.request)
    return told
