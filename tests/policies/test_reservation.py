"""Every kind of training learns before its first step that it could not be saved."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from helpers import FIXTURE

from robot_stack.core import files
from robot_stack.datasets.study import Study
from robot_stack.policies.keypose import checkpoint as keypose
from robot_stack.policies.pi0 import training as pi0
from robot_stack.policies.reservation import reserved
from robot_stack.policies.small import training as small

pytestmark = pytest.mark.heavy


@pytest.fixture
def demos(tmp_path):
    return Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))


@pytest.fixture(params=["small", "keypose", "pi0"])
def train(request, cli, demos, monkeypatch):
    """Runs `train`, with Ctrl-C at the first slow thing that it does."""

    def interrupt(*arguments):
        raise KeyboardInterrupt

    for owner, name in ((small, "_fit"), (keypose, "read_demos"), (pi0, "_load_base")):
        monkeypatch.setattr(owner, name, interrupt)
    return lambda: cli("train", demos.root, "--name", "new", "--policy", request.param)


def test_ctrl_c_says_that_nothing_was_saved_and_leaves_nothing(train, demos):
    assert "Train new: stopped. No checkpoint was saved" in train().err
    assert [each.name for each in (demos.root / "checkpoints").iterdir()] == ["tiny"]
    assert not list(demos.paths.drafts.iterdir())


@pytest.mark.parametrize("folder", [".locks", "drafts", "checkpoints"])
def test_a_read_only_folder_is_found_first(train, demos, monkeypatch, folder):
    def refusing(call):  # Permissions would not stop root.
        def refuse(*paths, **options):
            if folder in Path(paths[-1]).parts:
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return call(*paths, **options)

        return refuse

    for name in ("mkdir", "replace"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    refused = train()
    assert (refused.status, "(Read-only file system); check that folder" in refused.err) == (1, True)


def test_a_full_disk_is_found_first(train, monkeypatch):
    monkeypatch.setattr(files, "free_mb", lambda folder: 2)
    assert "has 2 MB free; make room" in train().err


def test_a_name_is_taken_by_a_running_training_or_a_dead_link(train, demos):
    with reserved(demos.paths, "new"):
        assert "Another training will save" in train().err
    demos.paths.checkpoint("new").symlink_to("gone")
    assert "exists, and trials may refer to it" in train().err
