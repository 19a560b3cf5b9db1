"""Object and background swaps, against the simulator's true masks. Only the slow ones download SAM 2."""

import json
import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers import ROOT, collect_in_process, edit, replace_text, small_study, write_rig
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.datasets.episode import reading
from robot_stack.datasets.info import Correction
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot.calibration import look_at
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.projection import project
from robot_stack.vision.augment.compositing import Cutout
from robot_stack.vision.augment.instructions import reworded
from robot_stack.vision.augment.masking import MaskRequest, Models
from robot_stack.vision.augment.prompts import grasp_point_m, seen_at
from robot_stack.vision.augment.swapping import SwapClip
from robot_stack.vision.segmentation import masks
from robot_stack.vision.segmentation.tracking import MaskPrompt, keyframes_of, track

pytestmark = pytest.mark.heavy

FOOTAGE = ROOT.parent / "shared" / "data" / "umi_cup.mp4"


def by_hue(image, prompt):
    """Stands in for SAM 2, on the simulator's plain colours."""
    hue, saturation, _ = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV).astype(np.int16))
    seed = np.zeros(hue.shape, bool)
    for u, v in prompt.points:
        seed[round(v), round(u)] = True
    alike = (abs(hue - np.median(hue[seed])) < 10) & (abs(saturation - np.median(saturation[seed])) < 50)
    return [(1.0, masks.parts_touching(alike, seed))]


@pytest.fixture(scope="module")
def _demos(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("scenes") / "study", "object-background", count=1)
    collect_in_process(study)
    return study


@pytest.fixture
def demos(_demos, tmp_path):
    return Study.open(shutil.copytree(_demos.root, tmp_path / "study"))


@pytest.fixture
def swap(cli, demos, tmp_path, monkeypatch):
    (folder := tmp_path / "sam").mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / name).touch()
    monkeypatch.setattr("robot_stack.vision.augment.masking._sam", lambda *_: by_hue)
    monkeypatch.setattr("robot_stack.analysis.report.contact_sheet._MOMENTS", 2)
    return lambda kind, *flags: cli(
        "augment", kind, demos.root, "--sam", folder, "--jobs", 1, "--json", *flags
    )


def true_masks(demo):
    scene, rows = (
        demo.info.scene,
        zip(demo.states().values.tolist(), demo.objects().values.tolist(), strict=True),
    )
    with closing(Renderer(demo.info.calibration[demo.info.camera])) as renderer:
        snapshots = (
            Snapshot(joints=each, objects={scene.target: pose}, scene=scene) for each, (pose,) in rows
        )
        return [renderer.mask_of(scene.target, each) for each in snapshots]


def is_green(image):
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return (green > red + 25) & (green > blue + 25)


def test_a_swap_puts_the_other_object_in_the_gripper_and_names_it(swap, demos):
    done = json.loads(swap("objects", "--include-held-out").out)
    assert sorted(each["method"] for each in done["cells"]) == ["distractor"] * 2 + ["object_swap"] * 2
    source, _, swapped, beside, *_ = demos.store.demos()
    assert [each.info.instruction for each in (swapped, beside)] == [
        f"put the {name} on the plate" for name in ("watermelon", "banana")
    ]
    assert (swapped.info.label, swapped.info.derivation.held_out, swapped.has_objects) == (
        "synthetic",
        True,
        False,
    )
    truths, frames = (
        true_masks(source),
        zip(*(each.images("left") for each in (source, swapped, beside)), strict=True),
    )
    offsets, covered = [], []
    for truth, (before, after, kept) in zip(truths, frames, strict=True):
        if truth.sum() > 0.8 * truths[0].sum():
            offsets.append(np.linalg.norm(masks.centre_of(is_green(after)) - masks.centre_of(truth)))
            assert np.abs(kept[truth].astype(int) - before[truth]).mean() < 6
        gripper = masks.grown(before.max(axis=2) < 50, -2)
        covered.append(np.sum(np.abs(after[gripper].astype(int) - before[gripper]).max(axis=1) > 50))
    assert (len(offsets) > 10, np.median(offsets) < 3, np.mean(covered) < 3) == (True, True, True)
    distractor = masks.centre_of(is_green(next(beside.images("left"))))
    other_spot, _ = seen_at(source, "left", grasp_point_m(demos.store.demos()[1]))
    assert distractor == pytest.approx(other_spot, abs=3)


def test_a_demo_whose_object_is_not_found_is_skipped_until_it_is_clicked(swap, demos):
    done = swap("objects", "--click", "0@9000,5", "--swap-only", "--include-held-out", "--only", 0)
    assert (done.status, "outside its image" in done.err, len(demos.store.kept())) == (1, True, 2)
    (u, v), _ = seen_at(demos.store.demos()[0], "left", grasp_point_m(demos.store.demos()[0]))
    done = swap("objects", "--click", f"object=banana@{u + 2},{v}", "--only", 0)
    assert [json.loads(done.out)[key] for key in ("added", "held_out_skipped")] == [1, 1]


def test_a_swap_is_not_made_again_after_a_rename(cli, swap, demos):
    flags = ("objects", "--only", 0, "--swap-only", "--include-held-out")
    assert json.loads(swap(*flags).out)["added"] == 1
    for old, new in (("watermelon", "apple"), ("banana", "plantain")):
        assert cli("episodes", "rename", demos.root, "object", old, new).status == 0
        replace_text(demos, old, new)
    assert json.loads(swap(*flags).out)["added"] == 0


def test_a_swap_says_that_it_leaves_corrections_out(swap, demos):
    source = demos.store.demos()[0]
    correction = Correction(policy="it", checkpoint="made-up", rollout="first")
    with EpisodeWriter(demos.paths.drafts / "draft.h5") as writer, reading(source.path) as file:
        for name in ("state", "command", "cameras"):
            writer.copy(file[name])
        demos.store.add_recording(
            writer, source.info.model_copy(update={"id": "c" * 32, "correction": correction})
        )
    alone = swap("objects", "--only", 2)
    assert (alone.status, "are all corrections" in alone.err) == (2, True)
    done = swap("objects", "--only", 0, "--only", 2)
    assert (json.loads(done.out)["added"], "Left out 1 correction," in done.err) == (1, True)


def test_a_new_background_covers_the_old_one_and_nothing_else(swap, demos):
    assert swap("background", "--only", 0).status == 0
    source, bare, made = demos.store.demos()
    assert made.info.tags == source.info.tags | {"background": "bare_table"}
    table = next(bare.images("right"))[230, 160].astype(int)
    for row in (0, 25):
        before, after = (next(each.images("left", [row])).astype(int) for each in (source, made))
        background = masks.grown(np.abs(before - before[230, 160]).max(axis=2) < 8, -2)
        assert np.abs(after[background] - table).mean() < 6
        for thing in (true_masks(source)[row], before.min(axis=2) > 225):
            assert np.median(np.abs(after - before)[masks.grown(thing, -3)]) < 6


@pytest.fixture
def two_views(demos):
    return edit(demos, images={"main": "left", "side": "right"}, camera_factor=None)


def test_every_fixed_slot_shows_the_swapped_object_and_the_distractor_at_one_place(swap, two_views):
    assert swap("objects", "--include-held-out", "--only", 0).status == 0
    source, other, swapped, beside = two_views.store.demos()
    for camera in ("left", "right"):
        for made, owner in ((swapped, source), (beside, other)):
            expected, _ = seen_at(source, camera, grasp_point_m(owner))
            assert masks.centre_of(is_green(made.image(camera))) == pytest.approx(expected, abs=4)


def test_every_fixed_slot_gets_the_new_background_or_none_does(swap, two_views):
    missed = swap("background", "--only", 0, "--click", "0@side:9000,5")
    assert (missed.status, "outside its image" in missed.err, len(two_views.store.kept())) == (1, True, 2)
    assert "did you mean 'side'" in swap("background", "--click", "sid:1,1").err
    assert swap("background", "--only", 0).status == 0
    _, bare, made = two_views.store.demos()
    for camera in ("left", "right"):
        assert made.image(camera)[230, 160] == pytest.approx(bare.image(camera)[230, 160].astype(int), abs=12)


@pytest.mark.parametrize("kind", ["objects", "background"])
def test_a_swap_that_a_wrist_image_would_contradict_is_refused(swap, cli, with_wrist, tmp_path, kind):
    done = cli("augment", kind, with_wrist.root, "--sam", tmp_path / "sam", "--factor", "object")
    assert (done.status, "wrist camera hand" in done.err, len(with_wrist.store.kept())) == (2, True, 2)


def test_a_study_with_every_object_on_the_table_is_refused(swap, trained, cli, tmp_path):
    done = cli("augment", "objects", trained.root, "--sam", tmp_path / "sam")
    assert (done.status, "every object on the table" in done.err) == (2, True)


def test_an_object_is_followed_behind_a_post_under_a_moving_camera():
    wall = cv2.resize(np.random.default_rng(0).integers(20, 255, (24, 120, 1), np.uint8), (600, 120))
    images, truths = [], []
    for step in range(30):
        image, truth = np.dstack([wall[:, 5 * step : 5 * step + 160]] * 3), np.zeros((120, 160), bool)
        truth[50:70, 15 + 4 * step : 35 + 4 * step] = True
        image[truth], image[:, 70:96], truth[:, 70:96] = (220, 30, 30), 0, False
        images.append(image)
        truths.append(truth)
    found = list(track(images, MaskPrompt(((25, 60),)), {0}, by_hue))
    assert min(masks.iou(*pair) for pair in zip(found[-8:], truths[-8:], strict=True)) > 0.9
    blue = Cutout(np.full((14, 14, 3), (0, 0, 255), np.uint8), np.ones((14, 14), bool))
    clip = SwapClip(lambda rows: (images[row] for row in rows), found)
    *_, last = edited = list(clip.edited(blue, blue, np.array([140.0, 100.0])))
    assert not ((last[..., 0] > 200) & (last[..., 1] < 60)).any()
    assert masks.centre_of((last[:85] == (0, 0, 255)).all(axis=2)) == pytest.approx(
        masks.centre_of(truths[-1]), abs=1
    )
    assert masks.centre_of((edited[4][85:] == (0, 0, 255)).all(axis=2))[0] == pytest.approx(120, abs=3)


@given(st.lists(st.floats(-0.2, 0.2), min_size=8, max_size=8), st.sampled_from([5, 8]))
def test_projection_is_opencvs(coefficients, count):
    camera = look_at((0.6, 0.4, 0.4), (0.3, 0, 0), 50, 640, 480)
    camera = camera.model_copy(update={"distortion": tuple(coefficients[:count])})
    points, inverse = np.random.default_rng(0).uniform(0.0, 0.2, (9, 3)), np.linalg.inv(camera.camera_to_base)
    turn = cv2.Rodrigues(inverse[:3, :3])[0]
    expected = cv2.projectPoints(points, turn, inverse[:3, 3], camera.matrix, np.array(camera.distortion))[0]
    assert project(camera, points)[0] == pytest.approx(expected[:, 0], abs=1e-6)


def test_someones_own_words_are_rewritten_or_refused(cli, demos):
    cell = demos.spec.cell(demos.store.kept()[0].tags).replacing("object", r"tea_cup \1")
    cli("episodes", "retag", demos.root, 0, "--instruction", "Lift the Banana, not the bananas")
    assert (
        reworded(demos.design, demos.store.demos()[0], cell, "object")
        == r"Lift the tea cup \1, not the bananas"
    )
    cli("episodes", "retag", demos.root, 0, "--instruction", "lift it")
    with pytest.raises(InputError, match="does not say 'banana'"):
        reworded(demos.design, demos.store.demos()[0], cell, "object")


@pytest.mark.slow
@pytest.mark.parametrize("detector", [None, "google/owlvit-base-patch32"])
def test_sam_2_and_the_flow_agree_with_the_simulator(demos, detector):
    demo = demos.store.demos()[0]
    pixels = () if detector else (seen_at(demo, demo.info.camera, grasp_point_m(demo))[0],)
    found = MaskRequest(
        demo, demo.info.camera, pixels, "banana", Models.find(detector=detector), demos.root
    ).masks()
    scores = np.array([masks.iou(found[row], truth) for row, truth in enumerate(true_masks(demo))])
    keyframes = sorted(keyframes_of(len(scores), 4))
    assert min(np.median(scores[keyframes]), np.median(np.delete(scores, keyframes))) >= 0.8


@pytest.mark.slow
@pytest.mark.skipif(not FOOTAGE.exists(), reason="the UMI authors' footage is not here")
def test_the_swap_runs_on_real_footage(cli, tmp_path):
    """The clip is recorded twice, with its cup and then its saucer as the target."""
    cells = [{"factors": {"object": name, "viewpoint": "left"}, "count": 1} for name in ("cup", "saucer")]
    factors = {
        "object": {"kind": "task", "values": ["cup", "saucer"]},
        "viewpoint": {"kind": "nuisance", "values": ["left"]},
    }
    study = small_study(
        tmp_path / "umi", factors=factors, cells=cells, held_out=[], scene={"objects": "target"}
    )
    collect_in_process(
        study, rig=load_rig(str(write_rig(tmp_path / "rig.yaml", driver="video", path=str(FOOTAGE))))
    )
    clicks = (
        "--click",
        "0@128,123",
        "--click",
        "1@110,119",
        "--gripper",
        "0@85,155",
        "--gripper",
        "0@143,157",
    )
    assert (
        cli("augment", "objects", study.root, *clicks, "--keyframes", 10, "--swap-only", "--only", 0).status
        == 0
    )
    source, _, made = study.store.demos()
    assert (made.info.instruction, made.frame_count("left")) == ("put the saucer on the plate", 400)
    pairs = zip(source.images("left"), made.images("left"), strict=True)
    changed = [np.mean(np.abs(one.astype(int) - other).max(axis=2) > 30) for one, other in pairs]
    assert 0.002 < np.median(changed) < 0.15
