"""`doctor`, the CAN bring-up script, and mistakes in the rig file of a PIPER."""

import json
import os
import re
import shutil
import socket
import subprocess
from collections import namedtuple
from unittest.mock import Mock

import pytest
from bench import Bench, emulated
from helpers import ROOT, StillPolicy, write_piper_rig

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.piper.port import Port
from robot_stack.drivers.rig_file import EMULATED_RIG, load_rig
from robot_stack.policies.serving.server import serving
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.measured import HandEye
from robot_stack.robot.messages import Snapshot
from robot_stack.workflows.doctor import arm, cameras, host

pytestmark = pytest.mark.heavy


@pytest.fixture
def doctor(cli, monkeypatch):
    """Returns the exit status and the checks that did not pass. Rates depend on load, so are not checked."""
    monkeypatch.setattr(cameras, "_MEASURE_S", 0.2)
    monkeypatch.setattr(arm, "_LISTEN_S", 0.2)
    monkeypatch.setattr(arm, "_MIN_STATES_HZ", 1)
    monkeypatch.setattr(cameras, "_MIN_RATE_FRACTION", 0)
    monkeypatch.setattr(os, "sched_setscheduler", lambda *arguments: None)

    def doctor(*arguments):
        result = cli("doctor", *arguments, "--json")
        doctor.checks = json.loads(result.out)["checks"]
        found = {each["check"]: f"{each['status']}: {each['message']}" for each in doctor.checks}
        return result.status, {check: text for check, text in found.items() if not text.startswith("ok")}

    return doctor


@pytest.mark.realtime
def test_a_healthy_rig_passes_and_is_only_queried(doctor, study, tmp_path):
    rig = write_piper_rig(tmp_path / "rig.yaml", emulation={"can_log": "bus.log"})
    with serving(StillPolicy(), "127.0.0.1", 0) as url:
        status, found = doctor("--rig", rig, "--study", study.root, "--policy", url)
    assert (status, found.keys() - {"disk"}) == (0, {"camera left: latency", "camera right: latency"})
    said = {each["check"]: each["message"] for each in doctor.checks}
    assert "251-256, 261-266, 2A1-2A8" in said["arm: feedback"]
    assert ("70 mm" in said["arm: gripper"], "made-up-left" in said["camera left"]) == (True, True)
    assert "a PIPER, whose reported pose is" in said["arm: model"]
    assert "1.6 s of actions" in said["policy server"]
    assert {line.split()[2][:3] for line in (tmp_path / "bus.log").open()} == {"472", "477", "4AF"}


@pytest.mark.realtime
def test_each_failure_is_named_with_its_fix_and_hides_no_other(doctor, study, tmp_path, monkeypatch):
    places = {
        "left": {"position_m": [0.62, 0.42, 0.42], "usb": "2.1"},
        "right": {"position_m": [0.62, -0.42, 0.42]},
    }
    faults = [
        {"kind": kind, "take": 0, "camera": "right"}
        for kind in ("teach_mode", "motor_hot", "camera_unplugged")
    ]
    rig = write_piper_rig(
        tmp_path / "rig.yaml", emulation={"cameras": places, "faults": faults, "attended": True}
    )
    renderer = Renderer(EMULATED_RIG.calibration["right"])
    study.views.add("left", encode_jpeg(renderer.draw(Snapshot(joints=[0] * 7, objects={}, scene=None))))
    renderer.close()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(5e8))
    with socket.socket() as reserved:  # It does not listen, and nothing else can take its port.
        reserved.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{reserved.getsockname()[1]}"
        status, found = doctor("--rig", rig, "--study", study.root, "--policy", url)
    expected = {
        "arm: mode": "failed: The arm is in teach mode",
        "arm: health": "failed: joint2's motor is too hot",
        "camera left: USB": "warning: It is on USB 2.1",
        "camera left: hand-eye": "run `calibrate hand-eye left`",
        "camera left: view": "Put it back",
        "camera right": "failed: No RealSense has the serial made-up-right",
        "disk": "failed: 0.5 GB free",
        "policy server": "start it with `robot-stack serve`",
    }
    assert (status, [check for check, words in expected.items() if words not in found[check]]) == (1, [])


@pytest.mark.realtime
def test_a_slow_camera_an_unset_gripper_and_a_shared_bus(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "_MIN_RATE_FRACTION", 5)
    shared = {"driver": "shared_leader", "firmware": "S-V1.8-2"}
    _, found = doctor(
        "--rig", write_piper_rig(tmp_path / "rig.yaml", emulation={"stroke_mm": 0}, teleop=shared)
    )
    assert "no stroke configured" in found["arm"]
    assert "cannot stop it" in found["leader"]
    assert "in place of 10; give it a USB controller" in found["camera left: rate"]


@pytest.mark.parametrize(
    ("changes", "check", "expected"),
    [
        ({"model": "piper_h"}, "arm", "write `model: piper_h` under `arm`"),
        ({"faults": [{"kind": "other_sender", "take": 0}]}, "arm", "piper_ros"),
        ({"faults": [{"kind": "bus_errors", "take": 0}]}, "arm: bus errors", "CAN error frames: corrupted"),
        ({"arm": {"check_model": False}}, "arm: model", "It is taken to be a PIPER"),
    ],
)
def test_another_model_and_trouble_on_the_bus_are_shown(changes, check, expected, monkeypatch):
    monkeypatch.setattr(arm, "_LISTEN_S", 0.1)
    with Bench(emulated(teleop={"driver": "keyboard"}, **changes), connect=False) as bench:
        results = arm.check_arm(bench.rig.arm, DeviceContext(bench.rig, bench.clock, bench, bench.world))
        found = {each.check: each.message for each in results if each.status != "ok"}
    assert (list(found), expected in found[check]) == ([check], True)


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ([], "no CAN interface; plug the adapter in"),
        ([{"name": "can1"}], "There is no CAN interface can0, only can1"),
        ([{"name": "can0", "up": False}], "can0 is down; run `sudo scripts/can-up can0=1-2:1.0`"),
        ([{"name": "can0", "bitrate": 500000}], "runs at 500000 bit/s"),
        ([{"name": "can0", "state": "BUS-OFF"}], "check the wiring"),
    ],
)
def test_a_link_that_is_not_ready_is_named(links, present, expected):
    links(*present)
    with pytest.raises(RobotStackError, match=expected):
        Port("can0").check()


def test_a_user_without_real_time_priority_is_told_how_to_get_it(monkeypatch):
    monkeypatch.setattr(os, "sched_setscheduler", Mock(side_effect=PermissionError))
    (result,) = host.check_priority()
    printed = subprocess.check_output(re.search(r"`(printf .*) \| sudo tee", result.message)[1], shell=True)
    rules = [line.split()[1:] for line in printed.decode().splitlines()]
    assert (result.status, rules) == ("warning", [["-", "rtprio", "40"], ["-", "memlock", "unlimited"]])


def can_up(*arguments):
    done = subprocess.run(
        [ROOT / "scripts" / "can-up", *arguments], capture_output=True, text=True, timeout=60
    )
    return done.returncode, done.stdout + done.stderr


def test_adapters_are_named_by_their_usb_port_and_a_working_one_is_left_alone(links):
    links({"name": "can0", "port": "1-3:1.0", "bitrate": 0}, {"name": "can_arm"})
    assert "can0 is on USB port 1-3:1.0" in can_up()[1]
    assert can_up("can_leader=1-3:1.0", "can_arm=1-2:1.0")[0] == 0
    assert Port("can_leader").check() == "up at 1000000 bit/s on USB port 1-3:1.0"
    assert [each.get("touched") for each in links()] == [True, None]


@pytest.mark.parametrize("second", ["b=9-9:1.0", "a=1-3:1.0", "can0=1-3:1.0", "$(reboot)=1-3:1.0", "b"])
def test_a_mistake_changes_no_adapter(links, second):
    before = links({"name": "can0"}, {"name": "can1", "port": "1-3:1.0"})
    status, said = can_up("a=1-2:1.0", second)
    assert (status, said.startswith("Error: "), links()) == (2, True, before)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"arm": {"max_sped_rad_s": 1}}, "did you mean 'max_speed_rad_s'"),
        (
            {"arm": {"upper_rad": [150, 180, 0, 100, 70, 120]}},
            "'upper_rad' should be less than or equal to 3.5",
        ),
        ({"arm": {"lower_rad": [0.1, 0, -3, -1, -1, -1]}}, "home_rad puts joint1 outside its limits"),
        ({"arm": {"table_height_m": 0.3}}, "home_rad puts the arm 97 mm below the table"),
        ({"arm": {"workspace_max_m": [-1, 1, 1]}}, "the workspace is empty"),
        ({"arm": {"interface": "can0; reboot"}}, "cannot name a CAN interface"),
        ({"arm": {"interface": "can1"}}, "have one interface"),
        ({"camera": {"rate_hz": 90, "exposure_ms": 15}}, "set exposure_ms to 11 or less"),
        ({"camera": {"mains_hz": 100}}, "give 50 or 60"),
        ({"teleop": {"driver": "shared_leader", "firmware": "1.8"}}, "no firmware version"),
        ({"emulation": {"faults": [{"kind": "camera_stalled"}]}}, "needs a camera"),
        ({"emulation": {"faults": [{"kind": "cable_puled"}]}}, "did you mean 'cable_pulled'"),
        ({"emulation": {"cameras": {}}}, "has no place in the emulation"),
    ],
)
def test_mistakes_in_a_pipers_rig_file(tmp_path, changes, expected):
    with pytest.raises(InputError, match=expected):
        load_rig(str(write_piper_rig(tmp_path / "rig.yaml", **changes)))


def test_a_calibration_counts_only_for_the_camera_that_it_was_made_with(tmp_path):
    calibration = EMULATED_RIG.emulation.cameras["left"].calibration_at(320, 240)
    common = {"width": 320, "height": 240, "residual_px": 0.2, "residual_m": 0.001, "views": 12}
    for name in ("left", "right"):
        HandEye(device="made-up-left", emulated=False, calibration=calibration, **common).save(tmp_path, name)
    real = load_rig(str(write_piper_rig(tmp_path / "rig.yaml", emulation=False)))
    assert real.calibration == {"left": calibration}
    assert load_rig(str(write_piper_rig(tmp_path / "rig.yaml"))).measured["left"].hand_eye is None


def test_the_example_rig_files_load():
    assert {path.name: load_rig(str(path)).robot for path in (ROOT / "calibration").glob("*.yaml")} == {
        "rig.yaml": "piper",
        "tripod-and-wrist.yaml": "piper",
        "tripod-and-wrist-rehearsal.yaml": "piper-emulated",
        "rehearsal.yaml": "piper-emulated",
    }
