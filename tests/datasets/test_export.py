import json
import re
import shutil

import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from foreign import openpi_config
from helpers import FIXTURE, edit

from robot_stack.core import files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import encode_jpeg, fit_square_as_openpi
from robot_stack.core.workers import Workers
from robot_stack.datasets.exporters.clip import common_size, fit
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter
from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.pi0_transforms import HORIZON, NormStats
from robot_stack.datasets.steps import active_steps, align
from robot_stack.datasets.study import Study
from robot_stack.policies.serving import wire
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

pytestmark = pytest.mark.heavy

COLUMN = "observation.images.main"
RED = (200, 60, 20)


@pytest.fixture
def demos(tmp_path):
    return Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's an $export"


@pytest.fixture
def run(cli, demos, out):
    return lambda kind, *options: cli("export", demos.root, out, "--format", kind, "--jobs", 1, *options)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table_of(out, index):
    return pq.read_table(out / f"data/chunk-000/episode_{index:06d}.parquet").to_pydict()


def frames_of(out, index):
    with av.open(str(out / f"videos/chunk-000/{COLUMN}/episode_{index:06d}.mp4")) as video:
        return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])


def change_files(study, change):
    for episode in study.store.demos():
        episode.path.chmod(0o644)
        with h5py.File(episode.path, "r+") as file:
            change(file)


def test_lerobot_holds_the_steps_the_statistics_and_the_manifest(run, demos, out):
    summary = json.loads(run("lerobot", "--json").out)
    joints, rows = [], []
    for index, episode in enumerate(demos.store.demos()):
        steps, table = align(episode, 5), table_of(out, index)
        np.testing.assert_allclose(table["action"], steps.actions, atol=1e-6)
        np.testing.assert_allclose(table["observation.state"], steps.states, atol=1e-6)
        np.testing.assert_allclose(np.diff(table["timestamp"]), 0.2, atol=1e-5)
        images = np.array(list(steps.frames("main")), float)
        assert np.abs(frames_of(out, index) - images).mean() < 5
        joints.append((steps.states, steps.actions))
        rows += table["index"]
    assert rows == list(range(summary["steps"]))
    stats, expected = NormStats.read(out / "norm_stats.json"), NormStats.of(joints, HORIZON, 0.07)
    np.testing.assert_allclose(stats.actions.std, expected.actions.std, atol=1e-6)
    manifest = read_manifest(out / "manifest.json")
    assert (manifest.id, manifest.kind, manifest.resize) == (summary["id"], "pi0", "openpi")
    assert manifest.recipe == {"stroke_m": 0.07, "horizon": 50}
    config = openpi_config(out)
    assert config.MANIFEST_KEY == wire.MANIFEST_KEY
    assert {wire.STATE_KEY, wire.PROMPT_KEY} <= config.COLUMNS.keys()
    assert [config.COLUMNS[key] for key in manifest.images] == [COLUMN]
    assert (summary["images"], summary["cameras_left_out"]) == (["main"], ["right", "left"])


def test_aloha_is_trimmed_and_flags_a_still_joint(run, demos, out):
    def wait_first(file):
        for name in ("state/position", "command/position"):
            values = file[name][:]
            values[: len(values) // 2], values[:, 3] = values[0], 0
            file[name][:] = values

    change_files(demos, wait_first)
    result = run("aloha", "--json")
    assert "joint4" in json.loads(result.out)["nearly_constant"]
    assert "joint4" in result.err
    origin, episode = json.loads((out / "export.json").read_text())["episodes"][1], demos.store.demos()[1]
    assert (origin["source"], origin["tags"]) == (episode.info.id, episode.info.tags)
    assert origin["trim"][0] > 5
    steps, kept = align(episode, 5, {"main": "right"}), slice(*origin["trim"])
    with h5py.File(out / "episode_1.hdf5") as file:
        assert file.attrs["instruction"] == episode.info.instruction
        np.testing.assert_allclose(file["action"], steps.actions[kept], atol=1e-6)
        images = list(steps.select(kept).frames("main"))
        np.testing.assert_array_equal(file["observations/images/main"], images)
    shutil.rmtree(out)
    assert json.loads(run("aloha", "--json", "--keep-idle").out)["trimmed_steps"] == 0


@pytest.mark.parametrize(
    ("options", "labels", "skipped"),
    [
        ("--views all", "seen seen unseen unseen", 2),
        ("--views all --include-held-out", "seen seen second_view second_view", 0),
        ("--views all --include-held-out --only viewpoint=left", "seen unseen unseen second_view", 0),
        ("--only object=tissue_bag --only object=snack_bag,viewpoint=left", "seen unseen unseen unseen", 0),
    ],
)
def test_selection_and_labels(run, demos, options, labels, skipped):
    summary = json.loads(run("aloha", "--json", *options.split()).out)
    found = {demos.spec.cell(cell["factors"]): cell["label"] for cell in summary["cells"]}
    assert [found[cell] for cell in (*demos.spec.base_cells, *demos.spec.held_out_cells)] == labels.split()
    assert (
        summary["episodes"] == sum(cell["count"] for cell in summary["cells"]) == 4 - labels.count("unseen")
    )
    assert summary["held_out_skipped"] == skipped


def test_odd_and_differing_cameras_share_one_size(run, demos, out):
    def swap_camera(file):
        jpeg = np.frombuffer(encode_jpeg(np.full((27, 49, 3), RED, np.uint8)), np.uint8)
        for row in range(len(file["cameras/right/jpeg"])):
            file["cameras/right/jpeg"][row] = jpeg

    change_files(demos, swap_camera)
    assert run("lerobot").status == 0
    assert frames_of(out, 0).shape[1:] == frames_of(out, 1).shape[1:] == (38, 50, 3)
    np.testing.assert_allclose(frames_of(out, 1)[0, 19, 25], RED, atol=6)


@pytest.mark.parametrize("size", [(480, 640), (720, 1280), (641, 481)])
def test_padding_leaves_what_the_policy_sees_in_place(size):
    image = np.full((*size, 3), 255, np.uint8)
    padded = fit(image, common_size({size, (720, 1280), (480, 640)}, even=True))
    direct, indirect = (np.argwhere(fit_square_as_openpi(each, 224) > 127) for each in (image, padded))
    np.testing.assert_allclose([direct.min(0), direct.max(0)], [indirect.min(0), indirect.max(0)], atol=1)


def test_trimming_keeps_a_margin_and_a_slow_gripper():
    states = np.zeros((100, 7))
    assert active_steps(states, states, 10, PIPER_JOINTS) == range(100)
    states[20:, 0] = 0.5
    actions = states.copy()
    actions[:, 6] = np.interp(np.arange(100), (60, 80), (0.008, 0))
    kept = active_steps(states, actions, 10, PIPER_JOINTS)
    assert kept.start == 17
    assert 80 < kept.stop < 85


@pytest.mark.parametrize("kind", ["lerobot", "aloha"])
def test_a_stopped_export_is_not_loadable_and_resumes(demos, out, tmp_path, kind):
    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(demos, out, kind, listener=stop)
    assert [path.name for path in out.glob("[!.]*")] == ["export.json"]
    assert not list(out.rglob("*.hdf5"))
    whole = export(demos, tmp_path / "whole", kind)
    assert export(demos, out, kind).files_written == whole.files_written - 1
    assert contents(out) == contents(tmp_path / "whole")
    (out / "manifest.json").unlink()
    assert [export(demos, out, kind).files_written for _ in range(2)] == [1, 0]
    assert contents(out) == contents(tmp_path / "whole")


def test_processes_write_the_same_files(demos, tmp_path):
    for jobs in (1, 2):
        with Workers(jobs) as workers:
            export(demos, tmp_path / str(jobs), "lerobot", images=True, workers=workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert table_of(tmp_path / "2", 1)[COLUMN][-1]["bytes"].startswith(b"\x89PNG")


def test_other_contents_are_never_overwritten(run, demos, out):
    export(demos, out, "aloha", ViewFilter(all_views=True, include_held_out=True))
    for complaint in ("other options", "not an export"):
        before, result = contents(out), run("aloha")
        assert (result.status, contents(out)) == (2, before)
        assert complaint in result.err
        (out / "export.json").unlink(missing_ok=True)


def test_one_export_at_a_time(demos, out):
    with files.locked(out / ".export.lock", busy=""), pytest.raises(RobotStackError, match="Another export"):
        export(demos, out, "aloha")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("lerobt", "did you mean 'lerobot'"),
        ("lerobot", "rate_hz is 7.5"),
        ("aloha --images", "--format aloha has none"),
        ("aloha --views both", "--views"),
        ("aloha --only objet=sponge", "did you mean 'object'"),
        ("aloha --only object=sponge", "No demo matches"),
        ("aloha --views all --only object=snack_bag,viewpoint=left", "--include-held-out"),
    ],
)
def test_bad_input_writes_nothing(run, demos, out, arguments, complaint):
    edit(demos, rate_hz=7.5)
    result = run(*arguments.split())
    assert (result.status, out.exists()) == (2, False)
    assert complaint in result.err


def test_trimming_finds_the_grippers_by_name():
    joints = JointLayout(("left_gripper", "left_wrist", "right_wrist"))
    opening, trembling = np.zeros((100, 3)), np.zeros((100, 3))
    opening[50:, 0] = trembling[50:, 2] = 0.002
    assert active_steps(opening, opening, 10, joints) == range(47, 53)
    assert active_steps(trembling, trembling, 10, joints) == range(100)


@pytest.mark.parametrize("options", [(), ("--images",)])
def test_a_v3_export_has_tags_and_quantiles_and_is_imported_again(cli, run, demos, out, tmp_path, options):
    assert run("lerobot-v3", *options).status == 0
    listed = pq.read_table(out / "meta/episodes/chunk-000/file-000.parquet").to_pydict()
    assert listed["tags/viewpoint"] == [each.info.tags["viewpoint"] for each in demos.store.demos()]
    actions = np.vstack(pq.read_table(out / "data", partitioning=None)["action"].to_pylist())
    stats = json.loads((out / "meta/stats.json").read_text())
    assert stats["action"]["q99"] == pytest.approx(np.quantile(actions, 0.99, axis=0), abs=1e-6)
    assert np.shape(stats[COLUMN]["q01"]) == (3, 1, 1)

    assert cli("import", out, tmp_path / "back").status == 0
    back = Study.open(tmp_path / "back").store.demos()
    assert [each.info.tags for each in back] == [each.info.tags for each in demos.store.demos()]
    assert np.vstack([each.commands().values for each in back]) == pytest.approx(actions)


def test_a_joint_that_moves_in_only_a_few_steps_gets_a_caution(cli, tmp_path):
    joints = np.linspace([0, 0.5, -0.6, 0, 0.3, 0, 0.01], [0.3, 0.9, -0.9, 0, 0.5, 0.3, 0.06], 400)
    joints[200:203, 3] = 0.4
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/qpos"] = file["action"] = joints
        file["observations/images/top"] = np.full((400, 16, 16, 3), 128, np.uint8)
    study, options = tmp_path / "study", ("--instruction", "lift the cup", "--robot", "piper")
    assert cli("import", tmp_path / "episode_0.hdf5", study, *options).status == 0
    done = cli("export", study, tmp_path / "out", "--format", "lerobot-v3", "--jobs", 1, "--json")
    assert "joint4" in json.loads(done.out)["narrow_quantiles"]
    assert re.search(r"still or very slow in nearly all steps of these demos: [^.]*joint4", done.err)
