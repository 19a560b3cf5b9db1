from contextlib import closing

import numpy as np
import pytest
from helpers import collect_in_process, edit, small_study
from standard_arm import HOME

from robot_stack.core.clock import SimulatedClock
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg
from robot_stack.design.plan import Slot
from robot_stack.drivers.mujoco import gl
from robot_stack.drivers.mujoco.camera import Renderer, SimCamera
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.mujoco.scene_model import ModelKey, SceneModel
from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack.drivers.rig_file import SIM_RIG, Rig
from robot_stack.robot.messages import EpisodeRequest, Snapshot
from robot_stack.robot.models import MODELS, PIPER
from robot_stack.robot.projection import project

pytestmark = pytest.mark.heavy


def demonstrate(scene, modify=lambda target: target, arm=PIPER):
    physics, request = Physics(arm, scene, arm.home), EpisodeRequest().next(scene, "teleop")
    operator = ScriptedOperator(arm)
    for step in range(50):
        physics.advance(modify(operator.target(step * 10**8, request)), 10**8)
    x, y, *_ = physics.snapshot().objects[scene.target]
    return np.hypot(x - scene.plate.x_m, y - scene.plate.y_m)


@pytest.mark.parametrize("arm", MODELS.values(), ids=MODELS)
def test_the_model_has_the_same_kinematics_as_the_library(arm):
    import mujoco

    world = SceneModel(arm, ModelKey())
    for joints in np.random.default_rng(0).uniform(arm.lower, arm.upper, (100, 7)):
        world.restore(Snapshot(joints=joints.tolist(), objects={}, scene=None))
        mujoco.mj_kinematics(world.model, world.data)
        site, pose = world.data.site("tool"), arm.tool_pose(joints)
        assert np.append(site.xpos, site.xmat) == pytest.approx(
            np.append(pose[:3, 3], pose[:3, :3]), abs=1e-9
        )


@pytest.mark.parametrize("target", ["tissue_bag", "snack_bag", "sponge", "a <new> object"])
def test_the_operator_puts_every_object_on_the_plate(study, target):
    cell = study.plan().next_slot().cell.replacing("object", target)
    assert max(demonstrate(study.spec.demo_scene(Slot(cell, index))) for index in range(10)) < 0.01


def test_an_open_gripper_carries_nothing(study):
    scene = study.spec.demo_scene(study.plan().next_slot())
    assert demonstrate(scene, lambda target: np.append(target[:6], 0.07)) > 0.1


@pytest.mark.parametrize("camera", ["left", "right"])
def test_an_object_shows_in_its_colour_where_the_calibration_says(study, camera):
    physics, calibration = (
        Physics(PIPER, study.spec.demo_scene(study.plan().next_slot()), HOME),
        SIM_RIG.calibration[camera],
    )
    with closing(Renderer(calibration)) as renderer:
        red, _, blue = renderer.draw(physics.snapshot()).astype(int).transpose(2, 0, 1)
    x, y, z, _ = np.linalg.solve(
        calibration.camera_to_base, [*physics.snapshot().objects["tissue_bag"][:3], 1]
    )
    centre = np.argwhere(blue > 2.5 * red + 10).mean(axis=0)
    assert centre == pytest.approx(
        [calibration.cy + calibration.fy * y / z, calibration.cx + calibration.fx * x / z], abs=3
    )


def test_a_wrist_camera_follows_the_gripper_through_a_pick(tmp_path):
    study = small_study(tmp_path / "s", count=1)
    cameras = {**SIM_RIG.cameras, "wrist": {"driver": "sim", "mount": "wrist"}}
    collect_in_process(study, rig=Rig(arm=SIM_RIG.arm, cameras=cameras))
    demo = next(each for each in study.store.demos() if each.info.scene.target == "tissue_bag")
    assert list(demo.info.calibration) == ["left", "right"]
    place = demo.info.scene.objects["tissue_bag"]
    for frame in (0, 12, 16):
        red, _, blue = next(demo.images("wrist", [frame])).astype(int).transpose(2, 0, 1)
        camera = demo.info.wrist_calibration["wrist"].at(PIPER.flange_pose(demo.states().values[frame]))
        pixels, _ = project(camera, np.array([[place.x_m, place.y_m, 0.03]]))
        assert np.argwhere(blue > 2.5 * red + 10).mean(axis=0)[::-1] == pytest.approx(pixels[0], abs=6)


def test_the_background_changes_between_episodes(tmp_path):
    study = small_study(tmp_path / "s", "object-background", count=1)
    collect_in_process(study)
    background, bare = (next(each.images("left", [0]))[200, 160].astype(int) for each in study.store.demos())
    assert background[1] - background[2] > bare[1] - bare[2] + 30


def test_a_spot_out_of_reach_names_the_setting(study):
    study = edit(study, scene={"plate_m": [0.9, 0]})
    with pytest.raises(InputError, match=r"cannot reach .* scene\.plate_m"):
        collect_in_process(study)
    assert study.store.demos() == []


def test_a_back_end_that_needs_a_screen_is_refused(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    with pytest.raises(RobotStackError, match="egl or osmesa"):
        gl.find_backend.__wrapped__()


def test_a_camera_repeats_its_frame_only_while_that_equals_a_new_drawing(study):
    clock, spec = SimulatedClock(), SIM_RIG.cameras["left"]
    simulator, slot = Simulator(SIM_RIG, clock), study.plan().next_slot()
    scene, request, jpegs = study.spec.demo_scene(slot), EpisodeRequest(), []
    with (
        closing(SimCamera("left", spec, PIPER, simulator)) as camera,
        closing(Renderer(spec.calibration)) as fresh,
    ):
        for tick in range(45):
            if tick in (0, 30):  # The second scene differs only in where its plate is.
                plate = scene.plate.model_copy(update={"y_m": tick / 300})
                simulator.request(request := request.next(scene.model_copy(update={"plate": plate}), None))
            simulator.drive(HOME + 0.01 * (15 <= tick < 30))
            clock.sleep_until(tick * 10**8)
            (frame,) = camera.capture(clock.now_ns())
            assert (frame.number, frame.jpeg) == (tick, encode_jpeg(fresh.draw(simulator.state().snapshot)))
            jpegs.append(frame.jpeg)
    assert jpegs[13] is jpegs[14] != jpegs[15]
