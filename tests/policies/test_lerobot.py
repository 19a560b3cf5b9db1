"""A LeRobot checkpoint's manifest comes from its export. test_lerobot_peer.py runs the real LeRobot."""

import json
import shutil
import sys

import pytest
from foreign import lerobot_checkpoint
from helpers import FIXTURE

from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter
from robot_stack.datasets.study import Study
from robot_stack.policies.lerobot.checkpoint import Checkpoint
from robot_stack.policies.lerobot.manifest import manifest_for

MAIN = "observation.images.main"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    views = {"tagged": ViewFilter(), "all": ViewFilter(all_views=True, include_held_out=True)}
    return folder, {
        name: export(Study.open(FIXTURE), folder / name, "lerobot-v3", each) for name, each in views.items()
    }


@pytest.fixture
def train(exports, tmp_path):
    """Makes a checkpoint whose train config names `tmp_path/export` by a relative path."""

    def train(views="tagged", cameras=None, name="act", dataset=None, **config):
        shutil.copytree(exports[0] / views, tmp_path / "export", dirs_exist_ok=True)
        stats = json.loads((tmp_path / "export" / "meta" / "stats.json").read_text())
        dataset = {"root": "export"} | (dataset or {})
        return lerobot_checkpoint(
            tmp_path / "outputs" / name, stats, cameras or {MAIN: (8, 8)}, dataset=dataset, **config
        )

    return train


def manifest_of(folder, manifest_file=None):
    return manifest_for(Checkpoint.open(folder), manifest_file)


@pytest.mark.parametrize("views", ["tagged", "all"])
def test_the_cells_rate_and_sizes_are_the_exports(train, exports, views):
    last, done = train(views, n_obs_steps=2, n_action_steps=32), exports[1][views]
    manifest = manifest_of(last)
    assert (manifest.cells, manifest.episodes) == (done.manifest.cells, done.manifest.episodes)
    assert (manifest.rate_hz, manifest.image_shape("main")) == (5, done.sidecar.image_size)
    assert (manifest.kind, manifest.history, manifest.replan_steps) == ("lerobot", 2, 16)
    assert manifest_of(last / "pretrained_model") == manifest_of(last.parents[1]) == manifest
    assert manifest_of(train(views, name="other", n_obs_steps=2, n_action_steps=32)).id != manifest.id


@pytest.mark.parametrize("subset", [{"episodes": [1, 99]}, {"episodes": [0, 1], "exclude_episodes": [0]}])
def test_only_the_episodes_that_were_used_count(train, exports, subset):
    manifest, used = manifest_of(train(dataset=subset)), exports[1]["tagged"].sidecar.episodes[1]
    assert [each.factors for each in manifest.cells if each.label != "unseen"] == [used.tags]
    assert manifest.episodes == (used.source,)


def test_the_episodes_kept_for_validation_do_not_count(train, exports):
    manifest = manifest_of(train("all", dataset={"eval_split": 0.1}))
    episodes = exports[1]["all"].sidecar.episodes
    assert sum(each.count for each in manifest.cells) == len(episodes) - len(
        {each.instruction for each in episodes}
    )
    assert manifest.label(episodes[-1].tags) == "unseen"


def test_a_dataset_without_a_root_is_in_lerobots_home(train, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    assert manifest_of(train(dataset={"root": None, "repo_id": "export"})).episodes


def test_renamed_cameras_keep_the_datasets_names(train):
    cameras = {f"observation.images.camera{number}": (256, 256) for number in (1, 2, 3)}
    last = train(cameras=cameras, rename={MAIN: "observation.images.camera1"})
    assert manifest_of(last).image_slots == ("main",)


def test_a_moved_export_is_named_by_its_manifest_and_another_is_refused(train, exports, tmp_path):
    last = train()
    before, moved = manifest_of(last), (tmp_path / "export").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"trained on export, .* give --manifest EXPORT/manifest\.json"):
        manifest_of(last)
    assert manifest_of(last, moved / "manifest.json") == before
    shutil.copytree(exports[0] / "all", tmp_path / "export")
    with pytest.raises(InputError, match="no export of that data is there now"):
        manifest_of(last)
    with pytest.raises(InputError, match="was not trained on the export"):
        manifest_of(last, tmp_path / "export" / "manifest.json")
    with pytest.raises(InputError, match=r"not beside its export\.json"):
        manifest_of(last, (moved / "manifest.json").rename(tmp_path / "manifest.json"))


def test_fine_tuning_another_checkpoint_gives_a_caution(train, caplog):
    path = train() / "pretrained_model" / "train_config.json"
    parent = {"pretrained_path": "outputs/first/checkpoints/last/pretrained_model"}
    for resume in (True, False):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"policy": parent, "resume": resume}))
        manifest_of(path.parent)
        assert ("counts as unseen" in caplog.text) != resume


def test_a_camera_that_the_manifest_lacks_is_refused(train):
    cameras, rename = (
        {MAIN: (8, 8), "observation.images.b": (8, 8)},
        {"observation.images.a": "observation.images.b"},
    )
    with pytest.raises(InputError, match=r"trained with observation\.images\.a, observation\.images\.main"):
        manifest_of(train(cameras=cameras, rename=rename))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("model.safetensors", None, "would have random weights"),
        ("stats.safetensors", None, "has no stats.safetensors"),
        ("stats.safetensors", "torn", "cannot be read"),
        ("policy_preprocessor.json", None, "migrate_policy_normalization"),
        ("config.json", "{", "not valid JSON"),
        ("train_config.json", None, "has no train_config.json"),
    ],
)
def test_an_incomplete_checkpoint_is_refused(train, name, content, expected):
    path = train() / "pretrained_model" / name
    path.write_text(content) if content else path.rename(path.with_name("pytorch_model.bin"))
    with pytest.raises(InputError, match=expected):
        manifest_of(path.parent)


def test_without_lerobot_the_errors_say_where_to_serve_and_how_to_train(train, cli, study, monkeypatch):
    monkeypatch.setitem(sys.modules, "lerobot", None)
    served = cli("serve", train())
    assert (served.status, "Activate the environment that trained it" in served.err) == (1, True)
    trained = cli("train", study.root, "--name", "x", "--policy", "lerobot")
    assert (trained.status, "--format lerobot-v3" in trained.err) == (2, True)
