"""A new kind of policy takes one module and one line in the table."""

import subprocess
import sys

import pytest
from helpers import StillPolicy

from robot_stack.core.files import write_atomically
from robot_stack.datasets.manifest import MANIFEST_FILE
from robot_stack.policies.kinds import KINDS
from robot_stack.policies.protocol import PolicyKind
from robot_stack.policies.training_set import training_manifest


class StillKind(PolicyKind):
    extras = ()
    train_flags = ("base",)

    def trainer(self, options, warn):
        def train(study, name, demos, listener):
            manifest = training_manifest(
                study.design, demos, id=options.base, kind="still", image_size=32, replan_steps=4
            )
            write_atomically(study.paths.checkpoint(name) / MANIFEST_FILE, manifest.to_json())
            return manifest

        return train

    def load(self, folder, manifest, manifest_file, tokenizer):
        return StillPolicy(**manifest.model_dump())


def test_a_new_kind_is_trained_and_served_by_its_name(cli, trained, monkeypatch):
    monkeypatch.setitem(KINDS, "still", f"{__name__}:StillKind")
    assert cli("train", trained.root, "--name", "new", "--policy", "still", "--base", "v1").status == 0
    check = ("serve", trained.paths.checkpoint("new"), "--check", trained.root)
    assert "chunks of 4 demos" in cli(*check).out
    monkeypatch.delitem(KINDS, "still")
    refused = cli(*check)
    assert (refused.status, "unknown kind 'still'" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--policy", "pi1"), "did you mean 'pi0'"),
        (("--policy", "pi0", "--blind"), "--blind does not apply"),
        (("--policy", "pi0", "--alpha", 0), "--alpha does not apply"),
        (("--micro-batch", 2), "--micro-batch does not apply"),
        (("--base", "tiny"), "--base does not apply"),
    ],
)
def test_a_wrong_kind_and_another_kinds_flags_are_refused(cli, study, flags, expected):
    result = cli("train", study.root, "--name", "x", *flags)
    assert (result.status, expected in result.err) == (2, True), result.err


def test_finding_a_kind_imports_no_torch():
    code = (
        "import sys; from robot_stack.policies.kinds import KINDS, find_kind; "
        "[find_kind(name, '') for name in KINDS]; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
