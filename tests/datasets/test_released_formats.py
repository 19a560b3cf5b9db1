"""The committed study must open, whole, in every release. Never regenerate it: add another beside it."""

import json
import re
import shutil

import cv2
import h5py
import numpy as np
import pytest
from helpers import FIXTURE, ROOT, collect_in_process

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig
from robot_stack.policies.small.checkpoint import load_checkpoint

pytestmark = pytest.mark.heavy

FORMATS = "".join((ROOT / "docs/reference" / name).read_text() for name in ("formats.md", "manifest.md"))


@pytest.fixture
def stored(tmp_path):
    return Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))


def test_the_plan_the_log_and_the_demos(cli, stored):
    plan = json.loads(cli("plan", stored.root, "--json").out)
    assert (plan["recorded"], plan["total"], plan["next"]) == (
        2,
        4,
        {"object": "sponge", "viewpoint": "left"},
    )
    first, second = stored.store.demos()
    assert (first.info.instruction, second.info.camera) == ("put the tissue bag on the plate", "right")
    assert first.objects().values.shape == (26, 3, 7)
    assert len(list(aligned_steps(second, 5, 16))) == 26


def test_the_trials(cli, stored):
    result = json.loads(cli("report", stored.root, "--json").out)["policies"]["tiny"]
    then = json.loads((FIXTURE / "reports" / "report.json").read_text())["policies"]["tiny"]
    assert result["checkpoint"] == then["checkpoint"]
    assert all(then[kind].items() <= result[kind].items() for kind in ("ood", "in_distribution"))
    assert (result["ood"]["n"], result["in_distribution"]["n"]) == (2, 2)


def test_the_checkpoint_still_gives_the_actions_of_its_trials(stored):
    policy = load_checkpoint(stored.paths.checkpoint("tiny"))
    trial = stored.store.trials()[0]
    observation, _ = next(aligned_steps(trial, 5, policy.manifest.image_size))
    # With the inference delay, the second command sent is the second step of the first chunk.
    assert policy.infer(observation)[1, :6] == pytest.approx(trial.commands().values[1, :6], abs=1e-4)


def test_the_seed_still_gives_the_scenes_of_its_trials(stored):
    for trial in stored.store.trials():
        assert stored.spec.trial_scene(trial.info.slot) == trial.info.scene


def test_collection_goes_on(stored):
    collect_in_process(stored)
    assert stored.plan().next_slot() is None


def test_the_documented_reader_works(monkeypatch):
    monkeypatch.chdir(FIXTURE)
    names = {}
    exec(re.search(r"```python\n(.*?)```", FORMATS, re.DOTALL)[1], names)
    assert names["info"]["tags"] == {"object": "tissue_bag", "viewpoint": "left"}
    assert names["states"].shape == (26, 7)
    assert np.array_equal(names["rgb"], next(Study.open(FIXTURE).store.demos()[0].images("left", [0])))


def test_every_stored_name_is_documented(trained):
    names = []
    with h5py.File(trained.store.demos()[0].path) as file:
        file.visit(lambda path: names.append(path.split("/")[-1]))
        names += [*file.attrs, *json.loads(file.attrs["info"])]
    names += Study.open(FIXTURE).store.trials()[0].info.trial.model_dump()
    names += json.loads((trained.paths.checkpoint("tiny") / "manifest.json").read_text())
    assert {name for name in names if not re.search(rf"[`/]{name}[`/]", FORMATS)} <= {"left", "right"}


def test_an_episode_and_the_calibrations_of_a_pipers_rig():
    folder = FIXTURE.parent / "piper-v1"
    rig, study = load_rig(str(folder / "rig.yaml")), Study.open(folder)
    assert np.array(rig.calibration["left"].camera_to_base)[:3, 3] == pytest.approx(
        [0.62, 0.42, 0.42], abs=1e-3
    )
    assert rig.measured["left"].latency_s == pytest.approx(0.06, abs=0.005)
    (episode,) = study.store.demos()
    info = episode.info
    assert (info.firmware, info.views, info.calibration) == (
        "S-V1.5-8",
        {"left": 1, "right": 1},
        rig.calibration,
    )
    assert info.devices["left"].latency_s == rig.measured["left"].latency_s
    assert study.views.references(["right"])["right"].shape == (120, 160, 3)
    assert len(list(aligned_steps(episode, 10, 16))) >= 5
    with h5py.File(episode.path) as file:
        depth = cv2.imdecode(file["cameras/right/depth_png"][0], cv2.IMREAD_UNCHANGED)
    assert (depth.dtype, 400 < depth[60, 80] < 800) == (np.uint16, True)


def test_a_study_with_checksums_and_a_log_of_changes(cli, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE.parent / "curated-v1", tmp_path / "study"))
    found = json.loads(cli("verify", study.root, "--json").out)
    assert (found["episodes"], found["trials"], found["problems"]) == (2, 2, [])
    assert [each.info.tags["object"] for each in study.store.demos()] == ["sponge", "snack_bag"]
    assessment = Assessment.of_study(study)
    (row,), (void,) = assessment.rows, assessment.voided
    assert (row.ratings, void.reason, study.plan().total) == ({"model": "did nothing"}, "wrong scene", 5)
    (trial,) = assessment.trials["still"]
    assert trial.scene.objects["tissue_bag"] != trial.episode.info.scene.objects["tissue_bag"]


def test_an_augmented_study_and_the_policies_of_its_release(tmp_path, monkeypatch):
    study = Study.open(shutil.copytree(FIXTURE.with_name("augmented-v1"), tmp_path / "study"))
    source, made = study.store.demos()
    assert (made.info.derivation.source, made.info.label, study.plan().done) == (
        source.info.id,
        "synthetic",
        1,
    )
    assert not study.store.is_held_out(made.info.tags, made.info.derivation)
    assert [key for key in made.info.derivation.model_dump() if f"`{key}`" not in FORMATS] == []
    features = np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)
    monkeypatch.setattr(
        "robot_stack.policies.small.checkpoint._frozen_encoder", lambda *_: lambda image: features
    )
    observation, _ = next(aligned_steps(made, 5, 16))
    for name, expected in json.loads((study.root / "first-actions.json").read_text()).items():
        policy = load_checkpoint(study.paths.checkpoint(name))
        assert policy.manifest.label(made.info.cell) == "synthetic"
        assert policy.infer(observation)[0] == pytest.approx(expected, abs=1e-3)


def test_an_export_keeps_the_keys_and_the_id_of_its_release(tmp_path):
    study = Study.open(shutil.copytree(ROOT / "tests/fixtures/study-v1", tmp_path / "study"))
    done = export(study, tmp_path / "out", "aloha")
    assert "picture_size" in json.loads((tmp_path / "out/export.json").read_text())
    assert done.manifest.id == "30e1645c1773e7ecbb62cb4131d9768b079b6856af0e97dc5fcefe8d7e982f3a"


def test_an_archived_episode(monkeypatch):
    (archived,), (original,) = (
        Study.open(FIXTURE.with_name(name)).store.demos() for name in ("archived-v2", "piper-v1")
    )
    assert (archived.is_archived, archived.info.measurements.cameras.keys()) == (True, {"left", "right"})
    assert archived.info.model_copy(update={"measurements": None}) == original.info
    assert np.array_equal(list(archived.depths_mm("right")), list(original.depths_mm("right")))
    for camera in ("left", "right"):
        assert np.array_equal(archived.frame_stamps_ns(camera), original.frame_stamps_ns(camera))
        pairs = zip(archived.images(camera), original.images(camera), strict=True)
        assert min(cv2.PSNR(*pair) for pair in pairs) > 38
    stored, names = [], {}
    with h5py.File(archived.path) as file:
        file["cameras/right"].visit(stored.append)
    assert [name for name in stored if not re.search(rf"[`/]{name}`", FORMATS)] == []
    monkeypatch.chdir(archived.path.parents[1])
    exec(re.findall(r"```python\n(.*?)```", FORMATS, re.DOTALL)[1], names)
    assert cv2.PSNR(names["rgb"][-1], original.image(original.info.camera, -1)) > 35
