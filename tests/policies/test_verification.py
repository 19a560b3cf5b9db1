import json
import shutil

import pytest
from foreign import lerobot_checkpoint
from helpers import FIXTURE, manifest_for

from robot_stack.core.progress import ignore
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.verification import Verification
from robot_stack.policies.lerobot.checkpoint import Checkpoint
from robot_stack.policies.lerobot.manifest import completed
from robot_stack.policies.verification import verify_checkpoints

STORED = ["study-v1/checkpoints/tiny", "augmented-v1/checkpoints/frozen", "pi0-v1", "pi05-v1"]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "checkpoints" / "first"


def verified(folder):
    verify_checkpoints(StudyPaths(folder.parents[1]), found := Verification(), ignore)
    return found


def assert_each_change_is_found(folder):
    assert verified(folder) == Verification(checkpoints=1)
    for path in (each for each in folder.iterdir() if each.suffix in (".safetensors", ".model")):
        whole = path.read_bytes()
        for content in (whole[:-1] + bytes([whole[-1] ^ 1]), whole[:-1], None):
            path.unlink() if content is None else path.write_bytes(content)
            found = verified(folder)
            assert (found.checkpoints, [str(folder) in each for each in found.problems]) == (0, [True])
        path.write_bytes(whole)


@pytest.mark.parametrize("stored", STORED)
def test_a_stored_checkpoint_is_intact_until_one_bit_changes(folder, stored):
    assert_each_change_is_found(shutil.copytree(FIXTURE.parent / stored, folder))


def test_so_is_a_lerobot_checkpoint(folder, tmp_path):
    stats = {"observation.state": {"mean": [0] * 7}}
    last = lerobot_checkpoint(tmp_path / "out", stats, {"observation.images.main": (8, 8)})
    shutil.copytree(last / "pretrained_model", folder)
    (folder / "manifest.json").write_bytes(
        completed(Checkpoint.open(folder), manifest_for(), folder).to_json()
    )
    assert_each_change_is_found(folder)


@pytest.mark.parametrize("kind", ["external", "lerobot", None])
def test_without_a_digest_only_the_length_is_checked_and_that_is_said(folder, kind):
    manifest = shutil.copytree(FIXTURE / "checkpoints" / "tiny", folder) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"kind": kind, "id": "mine"}))
    if kind is None:
        manifest.unlink()
    found, weights = verified(folder), folder / "model.safetensors"
    assert (found.checkpoints, found.problems) == (0, [])
    assert "only their headers and lengths were checked" in found.warnings[0]
    weights.write_bytes(weights.read_bytes()[:-1])
    assert f"{weights} is damaged" in verified(folder).problems[0]


def test_the_command_counts_checkpoints_and_fails_for_a_damaged_one(cli, tmp_path):
    study = shutil.copytree(FIXTURE, tmp_path / "study")
    (
        shutil.copytree(study / "checkpoints" / "tiny", study / "checkpoints" / "cut") / "model.safetensors"
    ).unlink()
    done = cli("verify", study)
    assert (done.status, "Intact checkpoints: 1. Problems: 1." in done.out) == (1, True)
