"""`robot-stack manifest` drafts what it can, and says what it guessed."""

import json
import threading
import traceback
from contextlib import closing, contextmanager

import numpy as np
import pytest
from foreign import lerobot_checkpoint
from helpers import FIXTURE, StillPolicy, edit
from openpi_client import msgpack_numpy
from standard_arm import HOME
from websockets.sync.server import serve

from robot_stack.core.errors import InputError
from robot_stack.datasets.conventions import Conventions
from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.observations import blank_observation
from robot_stack.datasets.pi0_transforms import ColumnStats, NormStats, scale_gripper
from robot_stack.datasets.study import Study
from robot_stack.policies.lerobot.checkpoint import Checkpoint
from robot_stack.policies.lerobot.manifest import camera_keys, manifest_for
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving
from robot_stack.robot.joints import PIPER_JOINTS

POSES = np.array([HOME + 0.1, HOME - 0.1]) * [1, 1, 1, 1, 1, 1, 0] + np.outer([0, 0.07], np.eye(7)[6])
TOP, HAND = "observation.images.top", "observation.images.hand_cam"
SEEN = {"object": "tissue_bag", "viewpoint": "right"}


@pytest.fixture
def draft(cli, study, tmp_path):
    """Gives the command's result and the file's path. The study has the slots `main` and `wrist`."""
    edit(study, images={"main": "{viewpoint}", "wrist": "hand"})

    def draft(source, seen="object=tissue_bag,viewpoint=right", root=study.root):
        path = tmp_path / "draft.json"
        return cli("manifest", root, source, path, *(["--seen", seen] if seen else [])), path

    return draft


def trained_on(folder, values, cameras=(TOP,), **more):
    stats = {"observation.state": {"min": values.min(0), "max": values.max(0), "mean": values.mean(0)}}
    return lerobot_checkpoint(
        folder / "output", stats, dict.fromkeys(cameras, (48, 64)), chunk_size=20, **more
    )


@contextmanager
def stock_server(infer):
    """Like openpi's: it announces nothing, and answers an exception with its traceback."""

    def converse(connection):
        connection.send(msgpack_numpy.packb({}))
        for payload in connection:
            try:
                connection.send(msgpack_numpy.packb({"actions": infer(msgpack_numpy.unpackb(payload))}))
            except (KeyError, AssertionError):
                connection.send(traceback.format_exc())
                return

    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.mark.parametrize(
    "units",
    [
        {},
        {"joint_unit": "deg", "gripper_unit": "mm"},
        {"joint_unit": "deg", "gripper_scale": {"closed": 0, "open": 100}},
        {"gripper_scale": {"closed": 0, "open": 1}},
        {"gripper_scale": {"closed": -1, "open": 1}},
        {"gripper_scale": {"closed": 0, "open": 70000}},
    ],
)
def test_the_units_come_from_a_lerobot_checkpoints_statistics(draft, tmp_path, units):
    result, path = draft(trained_on(tmp_path, Conventions(**units).to_policy(POSES)))
    assert read_manifest(path).conventions == Conventions(**units)
    assert ("- conventions: " in result.out, "- rate_hz: " in result.out, "outside" in result.out) == (
        True,
        True,
        False,
    )


def test_the_draft_serves_the_checkpoint_with_its_cameras_and_its_datasets_rate(draft, tmp_path):
    last = trained_on(tmp_path, POSES, (HAND, TOP), dataset={"root": "data"}, n_obs_steps=2)
    (meta := tmp_path / "data" / "meta").mkdir(parents=True)
    (meta / "stats.json").write_text(json.dumps({"observation.state": {"mean": POSES.mean(0).tolist()}}))
    (meta / "info.json").write_text(json.dumps({"fps": 30, "features": {TOP: {"shape": [480, 640, 3]}}}))
    result, path = draft(last)
    manifest = manifest_for(Checkpoint.open(last), path)
    assert camera_keys(manifest) == {"main": TOP, "wrist": HAND}
    assert (manifest.image_shape("main"), manifest.image_shape("wrist")) == ((480, 640), (48, 64))
    assert (manifest.rate_hz, manifest.history, "- rate_hz" in result.out) == (30, 2, False)
    assert [each.factors for each in manifest.cells if each.label == "seen"] == [SEEN]
    path.write_text(path.read_text().replace('"rad"', '"deg"'))
    assert manifest_for(Checkpoint.open(last), path).id != manifest.id


def test_cells_are_never_guessed(draft, tmp_path):
    last = trained_on(tmp_path, POSES)
    result, path = draft(last, seen=None)
    assert [each["label"] for each in json.loads(path.read_text())["cells"]] == ["?"] * 4
    assert "Only you know which cells" in result.out
    with pytest.raises(InputError, match='write "seen" if the policy was trained on'):
        read_manifest(path)
    assert "may hold your corrections" in draft(last)[0].err
    path.unlink()
    assert "did you mean 'left'" in draft(last, "object=tissue_bag,viewpoint=lfet")[0].err
    assert "has no demos" in draft(last, "demos")[0].err
    manifest = read_manifest(draft(last, "demos", FIXTURE)[1])
    assert {manifest.label(demo.info.cell) for demo in Study.open(FIXTURE).store.demos()} == {"seen"}


def test_what_does_not_fit_the_study_or_a_piper_is_named(draft, tmp_path):
    result, path = draft(
        trained_on(tmp_path, POSES * [1, -1, 1, 1, 1, 1, 1], (TOP, "observation.images.side"))
    )
    for expected in ("joint2 is then outside", "add side to `images`", "does not get the image wrist"):
        assert expected in result.out
    path.unlink()
    assert "trained for one PIPER" in draft(trained_on(tmp_path / "six", POSES[:, :6]))[0].err
    assert "is no checkpoint" in draft(tmp_path)[0].err


@pytest.mark.parametrize("units", [{"gripper_scale": {"closed": 1, "open": 0}}, {"joint_unit": "deg"}])
@pytest.mark.parametrize(
    ("weights", "is_relative"), [("model.safetensors", True), ("params", True), ("model.safetensors", False)]
)
def test_an_openpi_checkpoint_gets_the_values_of_its_statistics(draft, tmp_path, units, weights, is_relative):
    states = Conventions(**units).to_policy(POSES)
    stats = NormStats(state=ColumnStats.of(states), actions=ColumnStats.of(states - states[0] * is_relative))
    (assets := tmp_path / "9999" / "assets" / "lab" / "piper").mkdir(parents=True)
    (assets / "norm_stats.json").write_bytes(stats.to_json())
    (tmp_path / "9999" / weights).touch()
    manifest = read_manifest(draft(tmp_path / "9999")[1])
    assert (manifest.kind == "pi0") == (is_relative and weights != "params")
    sent = manifest.conventions.to_policy(POSES)
    seen_by_the_model = scale_gripper(sent, PIPER_JOINTS, 0.07) if manifest.kind == "pi0" else sent
    assert seen_by_the_model == pytest.approx(states)


def libero(request):
    for key in ("observation/image", "observation/wrist_image"):
        assert request[key].shape == (224, 224, 3)
    return np.tile(np.r_[request["observation/state"][:6], 0.9], (10, 1)) + 0 * len(request["prompt"])


def aloha(request):
    state, images = request["state"], request["images"]
    assert {"cam_high"} <= images.keys() <= {"cam_high", "cam_left_wrist"}
    assert images["cam_high"].shape == (3, 224, 224)
    return np.tile(np.degrees(HOME), (50, 1)) * [1, 1, 1, 1, 1, 1, 0] + 0 * state


@pytest.mark.parametrize(
    ("infer", "slots", "units"),
    [
        (libero, ("main", "wrist"), {"gripper_scale": {"closed": 1, "open": 0}}),
        (aloha, ("main",), {"joint_unit": "deg", "image_layout": "chw"}),
    ],
)
def test_a_stock_server_is_asked_for_its_keys(draft, infer, slots, units):
    with stock_server(infer) as url:
        manifest = read_manifest(draft(url)[1])
        with closing(RemotePolicy(url, manifest)) as policy:
            policy.infer(blank_observation(manifest, HOME, "pick"))
    assert (manifest.image_slots, manifest.conventions) == (slots, Conventions(**units))


def test_a_servers_gripper_range_is_taken_over_a_demo(draft):
    def closes_late(request):
        calls.append(request["top_image"])
        return np.tile(np.r_[HOME[:6], len(calls) > 2], (10, 1))

    calls = []
    with stock_server(closes_late) as url:
        manifest = read_manifest(draft(url, "demos", FIXTURE)[1])
    assert (manifest.conventions.gripper_scale.closed, calls[-1].any()) == (1, True)


def test_a_server_that_needs_no_draft_or_more_than_a_request_has_is_refused(draft):
    with serving(StillPolicy()) as url:
        assert "by itself" in draft(url)[0].err
    with stock_server(lambda request: request["joint_position"] + request["gripper_position"]) as url:
        result, path = draft(url)
    assert ("asks for 'gripper_position'" in result.err, path.exists()) == (True, False)
