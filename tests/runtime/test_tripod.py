"""One camera on several tripod positions, and the first frames that restore a paired trial's scene."""

from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
from bench import AtOnce, SessionBench
from helpers import StillPolicy, edit, evaluate_in_process, small_study
from standard_arm import HOME
from test_sequencer import start_trial

from robot_stack.analysis.metrics.comparability import _moved_cameras, check_unchanged
from robot_stack.analysis.metrics.trials import by_policy
from robot_stack.core.errors import InputError
from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.datasets.recorder import SessionContext
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot.config.measured import HandEye, position_of, view_name
from robot_stack.robot.models import PIPER
from robot_stack.runtime.console.overview import show_reference
from robot_stack.runtime.console.study_access import NotFoundError, StudyAccess
from robot_stack.runtime.launch.planning import plan_collection
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.workflows.doctor import cameras as doctor

pytestmark = pytest.mark.heavy

RIG_FILE = """
arm: {driver: piper}
teleop: {driver: leader}
cameras:
  scene: {driver: realsense, serial: "1", width: 320, height: 240}
  wrist: {driver: realsense, serial: "2", width: 320, height: 240, mount: wrist}
emulation:
  attended: true
  cameras:
    wrist: {}
    scene:
      positions:
        near: {position_m: [0.7, 0.36, 0.4]}
        far: {position_m: [0.92, -0.36, 0.54]}
        bumped: {position_m: [0.92, -0.36, 0.54], aim_m: [0.33, 0.02, 0.05]}
"""


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study", "custom", count=1, trial_limit_s=0.3, suites=["held_out"])


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG_FILE)
    return load_rig(str(tmp_path / "rig.yaml"))


def view_from(calibration, scene=None):
    with closing(Renderer(calibration)) as renderer:
        return renderer.draw(Physics(PIPER, scene, HOME).snapshot())


def calibrated(rig, **really_at):
    """The rig after a calibration of each position, with the camera really at the given place."""
    for position, place in really_at.items():
        view, truth = view_name("scene", position), rig.emulated_calibration("scene", place)
        HandEye.image_path(rig.folder, view).write_bytes(encode_jpeg(view_from(truth)))
        fit = {"residual_px": 0, "residual_m": 0, "views": 12, "calibration": truth, "position": position}
        HandEye(device="1", emulated=True, width=320, height=240, **fit).save(rig.folder, view)
    return load_rig(str(rig.folder / "rig.yaml"))


def collecting(study, rig):
    def begin(listener):
        return CollectionSession(SessionContext(study, rig, "host"), auto=False, listener=listener)

    bench = SessionBench(rig, begin, views=study.views)
    bench.press("go", asked="enable")
    return bench


def try_to_start(bench, position):
    bench.asked("start")
    bench.look(position)
    bench.press("go")


def record_at(bench, position):
    try_to_start(bench, position)
    bench.reaches("running")
    bench.play(0.6)
    bench.press("keep")
    bench.press("keep", stage="deciding")  # These cameras are frozen, which is a flaw.


def test_a_tripod_that_was_not_moved_is_named_and_cannot_be_accepted(study, rig):
    with collecting(study, rig) as bench:
        record_at(bench, "near")
        assert "must stand at its position far. Mark the place" in bench.asked("start")
        assert bench.sequencer.prompt().cameras_to_align == ("scene",)
        try_to_start(bench, "near")
        bench.expect("The camera scene stands at its position near; move it to far.")
        bench.press("accept_view", asked="start")
        bench.expect("stands at its position near")
        record_at(bench, "far")
    assert [(each.info.camera_positions, each.info.views) for each in study.store.demos()] == [
        ({"scene": position}, {"scene": 1}) for position in ("near", "far")
    ]
    assert sorted(path.name for path in study.paths.views.iterdir()) == ["scene@far", "scene@near"]
    for place, expected in (("far", "stands at its position far"), ("bumped", "none of its known positions")):
        (result,) = doctor._views(study, {"scene": view_from(rig.emulated_calibration("scene", place))})
        assert (expected in result.message, result.status != "failed") == (True, True)


def test_a_camera_must_return_to_where_its_position_was_calibrated(study, rig):
    rig = calibrated(rig, near="near", far="far")
    with collecting(study, rig) as bench:
        record_at(bench, "near")
        assert f"Line it up with {study.views.newest('scene', 'far')}" in bench.asked("start")
        try_to_start(bench, "bumped")
        bench.expect("Camera 'scene' has moved")
        bench.press("accept_view", asked="start")
        record_at(bench, "bumped")
    near, far = (each.info for each in study.store.demos())
    assert (near.calibration, far.calibration) == ({"scene": rig.emulated_calibration("scene", "near")}, {})
    assert (near.views, far.views) == ({"scene": 1}, {"scene": 2})
    warned = [each.check for each in doctor._calibration("scene", rig, study) if each.status == "warning"]
    assert warned == ["camera scene: place at far", "camera scene: latency"]

    rig = calibrated(rig, far="far")  # A little way from its present reference image.
    cells = [
        {"factors": dict(cell), "count": 1 + (cell["tripod"] == "far")} for cell in study.spec.base_cells
    ]
    with collecting(study := edit(study, cells=cells), rig) as bench:
        record_at(bench, "far")
    assert study.store.demos()[-1].info.calibration == {"scene": rig.emulated_calibration("scene", "far")}
    moved = list(_moved_cameras(study.store.demos()))
    assert [("position far" in each, "views/scene@far/" in each) for each in moved] == [(True, True)]


def test_the_simulated_camera_moves_with_the_factor(tmp_path):
    moving = {"images": {"main": "scene", "wrist": "wrist"}, "camera_positions": {"scene": "viewpoint"}}
    study = small_study(tmp_path / "s", camera_factor=None, trial_limit_s=0.3, suites=["held_out"], **moving)
    rig = load_rig("sim", study.design.camera_names)
    assert (list(rig.cameras), list(load_rig("sim", ["left"]).cameras)) == (
        ["scene", "wrist"],
        ["left", "right"],
    )
    evaluate_in_process(study, rig, it=StillPolicy(study))
    trials = study.store.trials()
    assert {each.info.tags["viewpoint"] for each in trials} == {"left", "right"}
    for trial in trials:
        truth = rig.calibration_of("scene", trial.info.tags["viewpoint"])
        assert trial.info.calibration == {"scene": truth}
        assert np.abs(trial.image("scene") - view_from(truth, trial.info.scene).astype(int)).mean() < 2
    check_unchanged(study.spec, rig, by_policy(trials)["it"])
    with pytest.raises(InputError, match="has it on the wrist"):
        plan_collection(edit(study, camera_positions={"wrist": "viewpoint"}), rig, auto=False, count=None)


def test_a_paired_trial_is_restored_from_the_first_frame_even_after_a_restart(study, rig):
    def begin(listener):
        policies = {"one": StillPolicy(study), "other": StillPolicy(study)}
        with patch("robot_stack.runtime.sessions.evaluation.ThreadPoolExecutor", lambda count: AtOnce()):
            return EvaluationSession.resume(SessionContext(study, rig, "host"), policies, listener)

    with SessionBench(rig, begin, source="policy") as bench:
        bench.press("go", asked="enable")
        assert bench.session.status.first_trial is None
        start_trial(bench)
        bench.play(0.2)
        bench.press("failure")
        bench.play_until(study.store.trials)
        (first,) = study.store.trials()
        assert bench.session.status.first_trial == first.info.id
    study.paths.first_frame.unlink()
    with SessionBench(rig, begin, source="policy") as bench:
        assert bench.session.status.first_trial == first.info.id
        assert str(study.paths.first_frame) in bench.session.set_up
    shown = decode_jpeg(study.paths.first_frame.read_bytes())
    assert np.abs(shown - first.image("scene").astype(int)).mean() < 1

    reference = study.views.add(view_name("scene", "far"), encode_jpeg(255 - shown))
    access, position = StudyAccess(study.root), {"camera": "scene", "position": "far"}
    assert show_reference(access, **position).body == reference.read_bytes()
    assert (
        show_reference(access, **position, trial=first.info.id).body == study.paths.first_frame.read_bytes()
    )
    with pytest.raises(NotFoundError):
        show_reference(access, "scene", "near")


@pytest.mark.parametrize("position", ["near", "../up", "50% höher", "a@b.c", "%2F"])
def test_any_position_names_one_file(position):
    view = view_name("scene", position)
    assert ("/" in view, position_of(view)) == (False, position)
