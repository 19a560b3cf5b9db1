"""The nodes in real time, as real processes over real DDS, with the vendors' SDKs in them."""

import json
import os
import pty
import re
import secrets
import signal
import sys
import termios
import time

import can
import h5py
import numpy as np
import pytest
from helpers import LAB, ROOT, edit, obedient_and_contrary, small_study, write_piper_rig
from running import COMMAND, background, is_alive, run
from standard_arm import HOME, tool_pose

from robot_stack.drivers.piper import ids
from robot_stack.drivers.rig_file import load_rig
from robot_stack.policies.serving.server import serving
from robot_stack.runtime.launch.planning import plan_bringup
from robot_stack.runtime.launch.processes import ros_environment

pytestmark = [pytest.mark.e2e, pytest.mark.realtime]


def on_the_plate(episode):
    scene = episode.info.scene
    x, y, *_ = episode.objects().values[-1, list(scene.objects).index(scene.target)]
    return np.hypot(x - scene.plate.x_m, y - scene.plate.y_m) < 0.07


def test_collect_and_evaluate_on_the_emulated_rig_end_with_the_object_on_the_plate(tmp_path):
    study = small_study(tmp_path / "study", trial_limit_s=8)
    study = edit(study, cells=[{"factors": dict(next(iter(study.spec.base_cells))), "count": 1}], held_out=[])
    run(*COMMAND, "collect", study.root, "--rig", "emulated", "--auto")
    with serving(obedient_and_contrary(study)[0], "127.0.0.1", 0) as url:
        run(*COMMAND, "evaluate", study.root, "--rig", "emulated", "--policy", f"it={url}")
    for (episode,) in (study.store.demos(), study.store.trials()):
        info, states, frames = episode.info, episode.states().stamps_ns, episode.frame_stamps_ns("left")
        assert (info.robot, info.outcome, info.firmware) == ("piper-emulated", "success", "S-V1.8-2")
        assert (on_the_plate(episode), info.devices["right"].device) == (True, "emulated-right")
        assert np.median(np.diff(states)) == pytest.approx(5e6, rel=0.01)  # The emulator's own spacing.
        assert states[-1] > frames[-1] - 5e8  # Neither stream has fallen behind the other.


def test_a_killed_commanding_node_leaves_the_arm_holding_and_is_named(study, tmp_path):
    rig = write_piper_rig(tmp_path / "rig.yaml", emulation={"can_log": "bus.log"})
    with background(tmp_path, *COMMAND, "collect", study.root, "--rig", rig, "--auto") as job:
        job.until(lambda: list(study.paths.drafts.glob("*.h5")))
        job.node("teleop").kill()
        assert job.wait() == 1
        assert not any(map(is_alive, job.seen))
    assert "The node teleop was ended by signal 9" in job.output
    frames = list(can.CanutilsLogReader(tmp_path / "bus.log"))
    assert [frame.arbitration_id for frame in frames[-5:]] == [ids.MODE, *ids.TARGETS, ids.GRIPPER_TARGET]
    assert all(frame.data[1] == 2 for frame in frames if frame.arbitration_id == ids.ENABLE)
    assert study.store.demos() == []


@pytest.fixture
def lab(tmp_path, links, monkeypatch):
    """A rig file that says nothing of emulation, with emulated devices plugged in underneath."""
    interface = f"fake{secrets.token_hex(4)}"
    links({"name": interface})
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(LAB), *filter(None, [os.environ.get("PYTHONPATH")])])
    )
    monkeypatch.setenv("ROS_DOMAIN_ID", "214")
    arm = {"interface": interface, "gentle_speed_rad_s": 1.0}
    return write_piper_rig(
        tmp_path / "rig.yaml", arm=arm, camera={"depth": True}, emulation=False, namespace=interface
    )


def test_a_lab_works_the_arm_by_services_and_records_from_its_terminal(cli, study, lab, tmp_path):
    ours, theirs = pty.openpty()
    terminal = termios.tcgetattr(theirs)

    def press(keys, when):
        job.says(when)
        os.write(ours, keys)

    with background(tmp_path, *COMMAND, "collect", study.root, "--rig", lab, stdin=theirs) as job:
        namespace = job.says(r"under (\S+) on ROS_DOMAIN_ID=214")[1]
        job.says("enable the arm")
        assert "sim" not in [child.cmdline()[3] for child in job.children()]
        assert (
            "Another robot-stack run"
            in cli("replay", ROOT / "tests/fixtures/study-v1/trials/000000-5fa514d2.h5", "--rig", lab).err
        )
        found = json.loads(
            run(sys.executable, ROOT / "tests/support/arm_peer.py", namespace, env=ros_environment(214))
        )
        press(b"\n", r"moves the arm to its start\.\n$")
        press(b"\n", "Enter to start")
        press(b"ww", "Recording")
        time.sleep(1.5)  # The length of the episode.
        press(b"\n", "Recording")
        job.says("Kept")
        os.killpg(job.handle.pid, signal.SIGINT)
        assert job.wait() == 130
    assert termios.tcgetattr(theirs) == terminal
    os.close(ours)
    os.close(theirs)

    assert [found[step] for step in ("enable", "home", "hold", "clear", "park")] == [True] * 5
    assert ("enable it first" in found["early"], "Clear that first" in found["latched"]) == (True, True)
    assert (found["guard"], found["driver"]["motors"]) == ("the operator stopped it", "on")
    names = {name.removeprefix(f"{namespace}/") for name in found["names"] if name.startswith(namespace)}
    public = {
        name.replace("left", "NAME").replace("right", "NAME") for name in names if "_internal/" not in name
    }
    documented = (ROOT / "docs/reference/ros.md").read_text()
    standard = re.compile(r"get_|peer/|_parameters")
    assert [each for each in public if f"`{each}`" not in documented and not standard.search(each)] == []

    (episode,) = study.store.demos()
    assert (episode.info.robot, episode.info.operator, episode.has_objects) == ("piper", "keyboard", False)
    ahead_m = tool_pose(episode.states().values[-1])[0, 3] - tool_pose(HOME)[0, 3]
    assert ahead_m == pytest.approx(0.01, abs=0.003)
    with h5py.File(episode.path) as file:
        camera = file["cameras/left"]
        assert {len(camera[name]) for name in ("jpeg", "depth_png", "domain")} == {len(camera["number"])}
        assert [
            name for name in camera if f"/{name}`" not in (ROOT / "docs/reference/formats.md").read_text()
        ] == [
            "arrival_ns",
            "stamp_ns",
        ]
    assert "must not fill one plan" in cli("collect", study.root, "--rig", "sim", "--auto").err
    assert "--auto is refused" in cli("collect", study.root, "--rig", lab, "--auto").err


def test_an_emulation_gets_a_namespace_and_a_domain_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "7")
    planned = plan_bringup(load_rig(str(write_piper_rig(tmp_path / "rig.yaml", namespace="lab"))))
    assert (planned.namespace.startswith("/sim_"), planned.domain_id >= 215) == (True, True)


def test_hand_eye_and_latency_through_the_nodes(tmp_path):
    place = {"position_m": [0.62, 0.42, 0.42], "latency_s": 0.08}
    cameras = {"left": place, "right": {"position_m": [0.62, -0.42, 0.42]}}
    path = write_piper_rig(
        tmp_path / "rig.yaml",
        camera={"width": 640, "height": 480},
        emulation={"cameras": cameras, "firmware": "S-V1.5-8"},
    )
    truth = np.array(load_rig(str(path)).calibration["left"].camera_to_base)
    for measure in ("hand-eye", "latency", "latency"):  # The second time, the stamps are already corrected.
        run(*COMMAND, "calibrate", measure, "left", "--rig", path)
    measured = load_rig(str(path)).measured["left"]
    error = np.linalg.inv(truth) @ measured.hand_eye.calibration.camera_to_base
    assert np.linalg.norm(error[:3, 3]) < 0.003
    assert np.degrees(np.arccos(min(1, (np.trace(error[:3, :3]) - 1) / 2))) < 0.5
    assert measured.latency_s == pytest.approx(0.08, abs=0.015)
