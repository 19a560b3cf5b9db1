import hashlib
import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURE
from importing import episodes, steps_of

from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study


@pytest.mark.parametrize(("kind", "images"), [("aloha", False), ("lerobot", False), ("lerobot", True)])
def test_export_then_import_returns_the_demos(run, cli, source, root, tmp_path, kind, images):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    export(study, source, kind, images=images, keep_idle=True)
    assert run(source).status == 0
    for old, new in zip(study.store.demos(), episodes(root), strict=True):
        for key in ("tags", "instruction", "camera", "robot", "columns"):
            assert getattr(new.info, key) == getattr(old.info, key)
        before = align(old, study.design.rate_hz)
        np.testing.assert_array_equal(steps_of(new).actions, before.actions.astype(np.float32))
    design = Study.open(root).design
    assert (design.names("task"), design.camera_factor, design.rate_hz) == (["object"], "viewpoint", 5)
    assert json.loads(cli("import", source, study.root, "--json").out)["skipped"] == 2
    export(Study.open(root), tmp_path / "again", "aloha")


def test_two_views_of_a_demo_are_two_episodes_with_or_without_the_sidecar(run, cli, source, root, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    export(study, source, "lerobot", ViewFilter(all_views=True, include_held_out=True))
    planned = Study.create(root)
    assert "Held-out cells got 2" in run(source).err
    assert len({each.info.cell for each in planned.store.demos()}) == 4
    (source / "export.json").unlink()
    assert json.loads(cli("import", source, tmp_path / "bare", "--json").out)["imported"] == 4


def test_an_earlier_export_keeps_its_id_and_gains_what_import_needs(run, source, root, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    sidecar, path = export(study, source, "aloha").sidecar, source / "export.json"
    content = json.loads(path.read_text())
    del content["factors"], content["camera_factor"]
    for origin in content["episodes"]:
        for key in ("robot", "arm_model", "actions_crc32", "derivation", "correction"):
            del origin[key]
    path.write_text(json.dumps(content))
    assert sidecar.id == hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    run(source)
    assert {each.info.robot for each in episodes(root)} == {"other"}
    assert export(study, source, "aloha").files_written == 0
    assert json.loads(path.read_text())["camera_factor"] == "viewpoint"


def test_a_renumbered_export_does_not_get_anothers_tags(refused, source, tmp_path):
    export(Study.open(shutil.copytree(FIXTURE, tmp_path / "study")), source, "aloha")
    (source / "episode_1.hdf5").replace(source / "episode_0.hdf5")
    assert "its tags would be wrong" in refused(source)
