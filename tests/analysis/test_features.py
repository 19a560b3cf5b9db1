import itertools
import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import FIXTURE, add_still_demo, collect_in_process, edit
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_stack.analysis.audit.features import audit_features
from robot_stack.analysis.audit.features.analysis import analyse, choose_groups
from robot_stack.analysis.audit.features.clustering import cluster
from robot_stack.analysis.audit.features.fragments import (
    InstructionAlignment,
    beyond_chance,
    measure_alignment,
    measure_alignments,
)
from robot_stack.analysis.audit.features.frames import frame_vectors
from robot_stack.analysis.audit.features.labels import DemoLabels, Overlap, task_overlap, tasks_of
from robot_stack.analysis.audit.features.spread import measure_dispersion
from robot_stack.analysis.audit.features.study import FirstFrame
from robot_stack.analysis.report.features import feature_section
from robot_stack.cli.feature_output import print_features
from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import ignore
from robot_stack.datasets import log
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.columns import Column
from robot_stack.robot.messages import Frame, JointSample
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.vectors import Vectoriser

MARKUP = "<script>alert(1)</script> $\\frac$ [bold]\x1b[2J"


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def blobs(scenes, seed=0, width=32, noise=0.2):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(max(scenes) + 1, width))
    return unit(centres[scenes] + noise * random.normal(size=(len(scenes), width)))


def analysed(instructions, frames, groups=None):
    tasks = tasks_of(instructions)
    grouping, labels = choose_groups(tasks, groups)
    demos = DemoLabels([f"demo {row}" for row in range(len(frames))], tasks, labels)
    audit = analyse(demos, grouping, blobs(tasks.codes, noise=0), frames, np.arange(len(frames)))
    json.dumps(audit.as_json(), allow_nan=False)
    return audit


@pytest.fixture
def no_map(monkeypatch):
    monkeypatch.setattr("robot_stack.analysis.audit.features.analysis.project", lambda *_: [])


@settings(max_examples=25)
@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=12), st.integers(0, 99))
def test_diversity_and_disparity_equal_the_naive_formulas(names, seed):
    vectors = unit(np.random.default_rng(seed).normal(size=(len(names), 3)))
    groups = [vectors[np.array(names) == name].astype(float) for name in set(names)]
    for scores in measure_dispersion(vectors, Column.of(names)).curve:

        def similarity(pairs, t=scores.temperature):
            return np.mean([math.exp(-t * ((a - b) ** 2).sum()) for a, b in pairs])

        within = [similarity(itertools.permutations(group, 2)) for group in groups if len(group) > 1]
        across = [similarity(itertools.product(*two)) for two in itertools.permutations(groups, 2)]
        diversity, disparity = (-math.log10(np.mean(each)) if each else None for each in (within, across))
        ratio = disparity - diversity if within and across else None
        assert (scores.log10_diversity, scores.log10_disparity, scores.log10_ratio) == pytest.approx(
            (diversity, disparity, ratio), abs=1e-4
        )


def test_the_farthest_sub_datasets_have_a_finite_disparity_across_blocks():
    sides = np.arange(300) % 2
    spread = measure_dispersion(unit(np.array([[1.0], [-1.0]])[sides]), Column.of(map(str, sides)))
    for scores in spread.curve:
        assert scores.log10_diversity == 0
        assert scores.log10_ratio == pytest.approx(4 * scores.temperature / math.log(10))


def test_a_sample_keeps_small_sub_datasets_whole_and_stays_near_the_exact_figure():
    names = ["large"] * 390 + ["small"] * 10
    vectors, groups = blobs([0] * 390 + [1] * 10), Column.of(names)
    exact, sampled = measure_dispersion(vectors, groups), measure_dispersion(vectors, groups, most=100)
    assert (exact.demos_used, sampled.demos_used) == (400, 100)
    assert sampled.log10_diversities["small"] == pytest.approx(exact.log10_diversities["small"])
    assert sampled.headline.log10_diversity == pytest.approx(exact.headline.log10_diversity, abs=0.05)
    many = measure_dispersion(vectors, Column.of(str(row // 4) for row in range(400)), most=100)
    assert (many.demos_used, len(many.log10_diversities)) == (100, 50)


@settings(max_examples=25)
@given(st.lists(st.integers(5, 25), min_size=1, max_size=8), st.integers(0, 99))
def test_any_number_of_fragments_is_found_largest_first(sizes, seed):
    scenes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    parts = cluster(blobs(scenes, seed))
    assert np.bincount(parts).tolist() == sorted(sizes, reverse=True)
    assert len(set(zip(parts, scenes, strict=True))) == len(sizes)


def test_outliers_between_two_fragments_do_not_join_them():
    axes = np.eye(8)
    outliers = axes[0] + axes[1] + axes[2:]
    assert np.bincount(cluster(unit(np.r_[axes[[0, 1] * 20], outliers]))).tolist() == [26, 20]


def test_demos_outside_the_sample_join_their_fragment():
    scenes = [0] * 200 + [1] * 100
    assert cluster(blobs(scenes), most=60).tolist() == scenes


@pytest.mark.parametrize(
    "vectors",
    [
        blobs([0] * 30 + [1, 2]),
        blobs([0] * 30, noise=0),
        unit(np.repeat([[1, 0], [1, 0.01]], 15, axis=0)),
        unit(np.c_[np.ones(60), np.random.default_rng(0).uniform(-1, 1, 60)]),
    ],
    ids=["outliers", "equal images", "nearly equal images", "a sweep"],
)
def test_these_are_no_fragments(vectors):
    assert not cluster(vectors).any()


def test_the_permutation_test_agrees_with_counting_every_order():
    tasks = np.array([0, 0, 0, 1, 1, 1])
    alignment = measure_alignment(tasks, tasks, 999)
    one_swapped = 1 + math.log2(1 / 3) / 3 + 2 * math.log2(2 / 3) / 3
    assert alignment.nmi == 1
    assert alignment.p_value == pytest.approx(2 / math.comb(6, 3), abs=0.03)
    assert alignment.nmi_by_chance == pytest.approx(0.1 + 0.9 * one_swapped, abs=0.03)


def test_one_small_p_value_among_many_raises_no_alarm():
    lucky, dull = InstructionAlignment(0.2, 0.1, 0.03), InstructionAlignment(0.1, 0.1, 0.6)
    assert beyond_chance([None, lucky]) == [False, True]
    assert not any(beyond_chance([lucky] + [dull] * 9))


def test_one_shortcut_among_many_harmless_sub_datasets_is_still_seen(monkeypatch):
    monkeypatch.setattr("robot_stack.analysis.audit.features.fragments.SHUFFLES", 39)
    halves, alternating = np.arange(30) // 15, np.arange(30) % 2
    alignments = measure_alignments([(halves, halves)] + [(halves, alternating)] * 3)
    assert beyond_chance(alignments) == [True, False, False, False]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("uvwxyz")), min_size=1, max_size=12))
def test_overlap_equals_that_of_sets(demos):
    parts, tasks = (Column.of(column) for column in zip(*demos, strict=True))
    sets = [{task for each, task in demos if each == part} for part in parts.values]
    common = [first & second for first, second in itertools.combinations(sets, 2)]
    assert replace(task_overlap(parts.codes, tasks.codes), components=0, weakest_link=None) == Overlap(
        len(tasks.values), len(set().union(*common)), len(common), sum(map(bool, common)), 0, None
    )


def test_a_bridge_joins_the_fragments_and_crossing_ends_the_alarm(no_map):
    frames = blobs([0] * 20 + [1] * 20 + [0] * 20 + [1] * 20)
    confounded = analysed(["a"] * 20 + ["b"] * 20, frames[:40])
    bridged = analysed(["a"] * 20 + ["b"] * 20 + ["c"] * 40, frames)
    crossed = analysed(["a"] * 40 + ["b"] * 40, frames)
    audits = confounded, bridged, crossed
    assert [each.splits[0].alignment.nmi for each in audits] == pytest.approx([1, 0.4, 0])
    assert [each.splits[0].overlap.components for each in audits] == [2, 1, 1]
    assert [each.alarm for each in audits] == [True, True, False]
    assert confounded.frames.headline.log10_ratio > bridged.frames.headline.log10_ratio > 0
    assert [split.sub_dataset for split in bridged.splits] == [None, "c"]


def test_one_mistyped_instruction_neither_hides_the_ratio_nor_passes_for_a_bridge(no_map):
    frames = blobs([0] * 20 + [1] * 20)
    clean, typo, mislabelled = (analysed(["a"] * 20 + ["b"] * 19 + [last], frames) for last in "bxa")
    assert typo.frames.headline.log10_ratio == pytest.approx(clean.frames.headline.log10_ratio, rel=0.02)
    assert "through 1 demo. That is so few" in mislabelled.findings[0]
    assert clean.instructions.headline.log10_ratio is None


def test_a_shortcut_inside_one_sub_dataset_comes_first(no_map):
    instructions = ["a"] * 10 + ["b"] * 10 + ["b"] * 10 + ["a"] * 10
    audit = analysed(instructions, blobs(([0] * 10 + [1] * 10) * 2), ["kitchen"] * 20 + ["lab"] * 20)
    assert [split.lines_up for split in audit.splits] == [False, True, True]
    assert "“kitchen” fall into 2 fragments of 10 and 10 demos, which line up" in audit.findings[0]


@pytest.mark.parametrize("instructions", [["Wipe.", " wipe"] * 10, [f"task {n}" for n in range(20)]])
def test_one_instruction_or_one_each_make_one_sub_dataset(instructions, no_map):
    audit = analysed(instructions, blobs([0, 1] * 10))
    assert (audit.grouping, audit.frames.headline.log10_disparity) == ("none", None)
    assert (len(audit.splits[0].fragments), audit.splits[0].alignment, audit.alarm) == (2, None, False)


@pytest.mark.parametrize("count", [1, 12])
def test_equal_images_get_no_map(count):
    assert analysed(["a"] * count, blobs([0] * count, noise=0)).points == []


def add_demo(study, name, camera, instruction, *, images=True):
    """The left camera sees red, and the right one blue."""
    number = len(study.store.kept())
    random = np.random.default_rng(number)
    info = EpisodeFile.open(min((FIXTURE / "episodes").iterdir())).info
    changes = {"id": f"{number:08d}", "tags": {"object": name, "viewpoint": camera}, "index": number}
    changes |= {"instruction": instruction, "camera": camera if images else ""}
    with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
        writer.add_state(JointSample(0, np.zeros(7)), 0)
        for side, colour in {"left": (200, 0, 0), "right": (0, 0, 200)}.items() if images else ():
            image = (random.integers(40, size=(24, 32, 3)) + colour).astype(np.uint8)
            writer.add_frame(side, Frame(stamp_ns=0, number=0, jpeg=encode_jpeg(image)), 0)
        writer.commit(info.model_copy(update=changes), study.paths.episodes / f"{number:06d}.h5")


def audit_with(models, study, groups=None):
    return audit_features(study.store, groups, image_encoders=models, text_encoder=models[1], listener=ignore)


@pytest.fixture(scope="module")
def _audited(tmp_path_factory, models):
    study = Study.create(tmp_path_factory.mktemp("features") / "study")
    add_demo(study, "tissue_bag", "right", "held out")
    add_demo(study, "sponge", "left", "unfilmed", images=False)
    for _ in range(6):
        add_demo(study, "tissue_bag", "left", "take the tissues")
        add_demo(study, "snack_bag", "right", MARKUP)
    return study, audit_with(models, study)


@pytest.fixture
def audited(_audited, tmp_path):
    study, audit = _audited
    return Study.open(shutil.copytree(study.root, tmp_path / "study")), audit


def test_a_study_is_audited_without_held_out_demos_and_markup_stays_text(audited, capsys):
    study, audit = audited
    assert (audit.demos, audit.held_out, audit.frames.demos, audit.alarm) == (13, 1, 12, True)
    names = [entry.name for entry in study.store.kept()]
    assert sorted(each.episodes for each in audit.splits[0].fragments) == [names[2::2], names[3::2]]
    assert all(0 <= place <= 1 for point in audit.points for place in (point.x, point.y))
    assert len(audit.points) == 12
    section = feature_section(audit)
    assert "<script" not in section
    assert "&lt;script&gt;" in section
    assert "<image" in section
    print_features(audit)
    printed = capsys.readouterr().out
    assert "[bold]" in printed
    assert "\x1b" not in printed


def test_groups_follow_the_kept_demos(audited, models, no_map):
    study, _ = audited
    audit = audit_with(models, study, ["gone", "early"] + ["early"] * 4 + ["late"] * 8)
    assert audit.sub_datasets == {"late": 8, "early": 5}
    assert replace(audit.overlap, weakest_link=None) == Overlap(
        tasks=3, shared_tasks=2, pairs=1, overlapping_pairs=1, components=1, weakest_link=None
    )
    with pytest.raises(InputError, match="1 sub-dataset names were given for 14 demos"):
        audit_with(models, study, ["one"])


def test_a_difference_in_the_wrist_image_alone_is_found_and_phrasings_are_one_task(tmp_path, models):
    study = Study.create(tmp_path / "custom", "custom")
    for cell, colour in zip(study.spec.base_cells, [(200, 0, 0), (0, 0, 200)], strict=True):
        for instruction in study.spec.task_for(cell).instructions * 3:
            add_still_demo(study, cell, instruction, {"scene": 90, "wrist": colour})
    audit = audit_with(models, study)
    assert (audit.alarm, audit.splits[0].alignment.nmi) == (True, pytest.approx(1))
    assert audit.sub_datasets == {"open the top drawer": 6, "fold the towel": 6}
    assert any("its images main, wrist together" in each for each in audit.notes)
    assert not audit_with(models, edit(study, images={"main": "scene"})).alarm


def test_a_study_without_images_or_without_demos(study, models):
    with pytest.raises(InputError, match="has no demos"):
        audit_with(models, study)
    add_demo(study, "sponge", "left", "wipe " * 100, images=False)
    audit = audit_with(models, edit(study, held_out=[]))
    assert audit.as_json()["frames"] is None
    assert "No demo has images" in audit.findings[0]


def test_cached_features_need_no_torch(audited, models):
    script = """
import sys
from pathlib import Path
from robot_stack.analysis.audit.features import analysis, audit_features
from robot_stack.datasets.study import Study
assert not {"torch", "sklearn", "huggingface_hub"} & set(sys.modules)
analysis.project = lambda *_: []  # Its import takes a second.
root, *models = sys.argv[1:]
audit_features(Study.open(Path(root)).store, None, image_encoders=models, text_encoder=models[1], listener=id)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, audited[0].root, *models], check=True, timeout=120)


def test_a_damaged_cache_is_rebuilt(audited, models, no_map):
    study, before = audited
    first, second, third = sorted(study.root.glob(".cache/features/*/*.npz"))
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-40] + bytes(40))
    third.unlink()
    assert audit_with(models, study).spreads == before.spreads


def test_a_retag_that_changes_the_camera_is_followed(audited, models, no_map):
    study, _ = audited
    entry = study.store.kept()[2]
    tagging = log.Tagging(tags={"object": "sponge", "viewpoint": "right"}, instruction="a", camera="right")
    study.log.append(log.Retagged(episodes=(entry.id,), taggings={entry.id: tagging}))
    larger, smaller = audit_with(models, study).splits[0].fragments
    assert (entry.name in larger.episodes, len(smaller.episodes)) == (True, 5)


def test_an_interrupted_run_resumes(models, tmp_path):
    encoder, texts, heard = Encoder.find(models[1], "--x"), ["a" * n for n in range(1, 21)], []

    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Vectoriser(tmp_path, interrupt).texts(texts, encoder)
    resumed = Vectoriser(tmp_path, heard.append).texts(texts, encoder)
    assert 0 < heard[-1].total < len(texts)
    assert resumed == pytest.approx(encoder.for_texts()(texts), abs=1e-5)


def test_each_encoder_has_half_of_a_vector_and_its_own_preprocessing(audited, models, tmp_path):
    study, _ = audited
    entry, changed = study.store.kept()[2], shutil.copytree(models[0], tmp_path / "changed")
    path = changed / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"image_mean": [0, 1, 0]}))
    encoders = [Encoder.find(str(folder), "--x") for folder in (models[0], changed)]
    frame = FirstFrame(entry, entry.camera)
    usual, other = np.split(frame_vectors([frame], encoders, Vectoriser(tmp_path, ignore))[0], 2)
    assert usual == pytest.approx(encoders[0].for_images()([frame.image()])[0] / 2**0.5, abs=1e-6)
    assert other @ other == pytest.approx(0.5)
    assert other != pytest.approx(usual, abs=0.01)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda clip, _: shutil.rmtree(clip), "is no folder.*give --text-encoder"),
        (lambda clip, _: (clip / "model.safetensors").rename(clip / "pytorch_model.bin"), "are not read"),
        (lambda clip, _: (clip / "model.safetensors").write_bytes(b"torn"), "does not work as a text"),
        (lambda clip, dino: shutil.copy(f"{dino}/model.safetensors", clip), "its weights lack"),
        (lambda clip, _: (clip / "tokenizer.json").unlink(), "does not work as a text"),
    ],
)
def test_a_bad_encoder_gets_one_line(models, tmp_path, spoil, complaint):
    clip = shutil.copytree(models[1], tmp_path / "clip")
    spoil(clip, models[0])
    with pytest.raises(InputError, match=complaint) as raised:
        Encoder.find(str(clip), "--text-encoder").for_texts()(["wipe"])
    assert "\n" not in str(raised.value)


@pytest.mark.slow
def test_the_real_encoders_recover_the_simulators_cameras_and_see_the_bridge(study):
    collect_in_process(study)
    confounded = audit_features(study.store, None, listener=ignore)
    by_camera = [
        [each.name for each in study.store.kept() if each.camera == side] for side in ("left", "right")
    ]
    assert sorted(each.episodes for each in confounded.splits[0].fragments) == sorted(by_camera)
    assert confounded.alarm

    sponge = [study.spec.cell({"object": "sponge", "viewpoint": side}) for side in ("left", "right")]
    study.accept_bridge(dict.fromkeys(sponge, 20))
    collect_in_process(study)
    bridged = audit_features(study.store, None, listener=ignore)
    assert bridged.frames.headline.log10_ratio < confounded.frames.headline.log10_ratio
    assert bridged.splits[0].alignment.nmi < confounded.splits[0].alignment.nmi
    assert bridged.splits[0].overlap.components == 1
