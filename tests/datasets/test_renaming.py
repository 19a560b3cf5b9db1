"""`episodes rename`, on the studies that earlier releases stored."""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURE, StillPolicy, add_still_demo, edit, evaluate_in_process, replace_text

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import ignore
from robot_stack.datasets import curation, log
from robot_stack.datasets.exporters.selection import ViewFilter, select
from robot_stack.datasets.renaming import rename
from robot_stack.datasets.study import Study

GREY = {"left": 100}


def copy_of(name, folder):
    return Study.open(shutil.copytree(FIXTURE.with_name(name), folder / name))


def edited(study, old, new):
    replace_text(study, old, new)
    return Study.open(study.root)


def objects(study):
    return [each.tags["object"] for each in study.store.catalogue().kept]


@pytest.fixture
def stored(tmp_path):
    return copy_of("study-v1", tmp_path)


@pytest.mark.parametrize("fixture", ["study-v1", "curated-v1"])
@pytest.mark.parametrize(
    ("factor", "old"), [("object", "tissue_bag"), ("object", "sponge"), ("viewpoint", "left")]
)
@pytest.mark.parametrize("yaml_first", [True, False])
def test_only_the_name_changes(cli, tmp_path, fixture, factor, old, yaml_first):
    def results():
        study = Study.open(root)
        assert not list(study.store.problems(study.store.catalogue()))
        for trial in study.store.trials():
            assert study.spec.trial_scene(trial.info.slot) == trial.info.scene
            assert study.spec.instruction_for(trial.info.slot) == trial.info.instruction
        assessment = Assessment.of_study(study)
        scenes = [each.scene for group in assessment.trials.values() for each in group]
        cells = [each.cells for each in assessment.manifests.values()]
        text = repr([assessment.as_json(), assessment.rows, scenes, cells, cli("plan", root, "--json").out])
        return text.replace(old.replace("_", " "), old)

    study = copy_of(fixture, tmp_path)
    root = study.root
    before = results()
    if yaml_first:
        replace_text(study, old, "novel")
    assert cli("episodes", "rename", root, factor, old, "novel").status == 0
    if not yaml_first:
        assert "write novel in its place" in cli("plan", root).err
        replace_text(study, old, "novel")
    assert old not in (after := results().replace(str(root), ""))
    assert after.replace("novel", old) == before.replace(str(root), "")
    assert cli("episodes", "undo", root).status == 0
    replace_text(study, "novel", old)
    assert results() == before


def test_the_error_for_a_changed_value_gives_the_command_that_fixes_it(cli, stored):
    replace_text(stored, "tissue_bag", "tissues")
    problems = json.loads(cli("verify", stored.root, "--json").out)["problems"]
    assert len(problems) == 2  # One for the demos, and one for the trials.
    assert all(
        "episodes rename DIR object tissue_bag NEW" in each and "retag" not in each for each in problems
    )
    cli("episodes", "rename", stored.root, "object", "tissue_bag", "tissues")
    assert cli("verify", stored.root).status == 0


def test_a_study_whose_demos_were_retagged_for_the_typo_is_put_right(cli, stored):
    replace_text(stored, "tissue_bag", "tissues")
    assert cli("episodes", "retag", stored.root, 0, "--tag", "object=tissues").status == 0
    assert cli("episodes", "rename", stored.root, "object", "tissue_bag", "tissues").status == 0
    study = Study.open(stored.root)
    assert [each.info.scene for each in study.store.trials()] == [
        study.spec.trial_scene(each.info.slot) for each in study.store.trials()
    ]


def test_a_renamed_camera_keeps_its_frames_and_reference_images(tmp_path):
    study = copy_of("piper-v1", tmp_path)
    image, reference = study.store.demos()[0].image("left"), study.views.newest("left")
    rename(study, "viewpoint", "left", "west")
    study = edited(study, "left", "west")
    (demo,) = study.store.demos()
    assert np.array_equal(demo.image(demo.info.camera), image)
    assert (demo.info.views, set(demo.info.calibration)) == ({"west": 1, "right": 1}, {"west"})
    assert study.views.newest("west") == reference
    assert study.views.add("west", b"").parent == reference.parent
    views, _ = select(study.store, ViewFilter(all_views=True, include_held_out=True))
    assert [view.camera for view in views] == ["west", "right"]


def test_a_tripod_position_keeps_its_reference_image(tmp_path):
    study = edit(Study.create(tmp_path, "custom"), camera_positions={"scene": "tripod"})
    jpeg = next((FIXTURE.with_name("piper-v1") / "views").glob("*/*.jpg")).read_bytes()
    path = study.views.add("scene@near", jpeg)
    rename(study, "tripod", "near", "close/up")
    assert study.views.newest("scene", "close/up") == path
    assert list(study.views.by_position("scene")) == ["close/up"]


def test_an_augmented_episode_still_counts(tmp_path):
    study = copy_of("augmented-v1", tmp_path)
    old = objects(study)[0]
    rename(study, "object", old, "novel")
    source, made = edited(study, old, "novel").store.demos()
    assert made.info.derivation.source_tags == source.info.tags
    assert source.info.instruction == "put the novel on the plate"


@pytest.mark.heavy
def test_an_older_policy_keeps_its_seen_cells_and_its_words(tmp_path):
    study = edit(Study.create(tmp_path), trials_per_cell=1, trial_limit_s=0.3)
    policy = StillPolicy(study)
    evaluate_in_process(study, still=policy)
    rename(study, "object", "tissue_bag", "tissues")
    study = edit(edited(study, "tissue_bag", "tissues"), trials_per_cell=2)
    evaluate_in_process(study, still=policy)
    labels = [
        (each.info.tags["viewpoint"], each.info.trial.label)
        for each in study.store.trials()
        if each.info.tags["object"] == "tissues"
    ]
    assert sorted(labels) == [("left", "seen")] * 2 + [("right", "unseen")] * 2
    assert {each.instruction for each in policy.shown} == {
        f"put the {name} bag on the plate" for name in ("tissue", "snack")
    }


def test_chains_and_the_way_back(stored):
    for old, new in [("tissue_bag", "a"), ("a", "b"), ("b", "tissue_bag"), ("tissue_bag", "a")]:
        rename(stored, "object", old, new)
        assert objects(stored) == [new, "snack_bag"]
    with pytest.raises(RobotStackError, match="former name of a"):
        rename(stored, "object", "snack_bag", "tissue_bag")


def test_an_undo_also_renames_what_was_recorded_since(stored):
    rename(stored, "object", "tissue_bag", "tissues")
    study = edited(stored, "tissue_bag", "tissues")
    add_still_demo(study, {"object": "tissues", "viewpoint": "left"}, "put the tissues on the plate", GREY)
    curation.undo(study)
    assert [each.instruction for each in stored.store.kept()[::2]] == ["put the tissue bag on the plate"] * 2
    assert objects(stored) == ["tissue_bag", "snack_bag", "tissue_bag"]


def test_a_typo_is_merged_and_a_held_out_cell_stays_protected(cli, tmp_path):
    (tmp_path / "study.yaml").write_text("factors: {object: {kind: task}}\nheld_out: [{object: mug}]\n")
    study = Study.open(tmp_path)
    for name in ("cup", "cupp", "mug"):
        add_still_demo(study, {"object": name}, f"lift the {name}", GREY)
    said = cli("episodes", "rename", tmp_path, "object", "cupp", "cup").out
    assert "Merged" in said
    assert "instruction of 1 demo" in said
    assert objects(study) == ["cup", "cup", "mug"]
    curation.undo(study)
    assert objects(study) == ["cup", "cupp", "mug"]
    rename(study, "object", "mug", "beaker")
    with pytest.raises(RobotStackError, match="has object=mug, which was renamed"):
        study.store.outside_held_out()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("objet", "sponge", "x"), "unknown factor"),
        (("object", "spong", "x"), "sponge"),
        (("object", "sponge", "sponge"), "its name already"),
        (("object", "sponge", " "), "printable"),
        (("object", "tissue_bag", "sponge"), "has both"),
        (("viewpoint", "left", "far left"), "names a camera"),
    ],
)
def test_a_refused_rename_changes_nothing(cli, stored, words, message):
    before, result = stored.paths.log.read_bytes(), cli("episodes", "rename", stored.root, *words)
    assert (result.status, stored.paths.log.read_bytes()) == (2, before)
    assert message in result.err


def test_a_rename_that_is_killed_while_it_writes_has_not_happened(stored):
    before = stored.paths.log.read_bytes()
    rename(stored, "object", "tissue_bag", "tissues")
    whole = stored.paths.log.read_bytes()
    for cut in range(len(before), len(whole) - 1, 37):
        stored.paths.log.write_bytes(whole[:cut])
        assert objects(stored) == ["tissue_bag", "snack_bag"]
    rename(stored, "object", "tissue_bag", "tissues")
    assert objects(stored) == ["tissues", "snack_bag"]


def test_a_merge_brings_the_names_and_the_trims_along(stored, tmp_path):
    rename(stored, "object", "tissue_bag", "tissues")
    theirs = edited(stored, "tissue_bag", "tissues")
    first, span = theirs.store.kept()[0], log.Span(start_ns=0, end_ns=10**9)
    theirs.log.append(log.Trimmed(episodes=(first.id,), spans={first.id: span}))
    ours = Study.create(tmp_path / "ours")
    with pytest.raises(RobotStackError, match="one name in both"):
        curation.merge(ours.store, theirs.store, ignore)
    ours = edited(ours, "tissue_bag", "tissues")
    curation.merge(ours.store, theirs.store, ignore)
    assert (ours.store.demos()[0].info.scene.target, ours.store.kept()[0].span) == ("tissues", span)


@pytest.mark.parametrize("is_pruned", [False, True])
def test_augment_recognises_what_it_made_under_former_names(cli, stored, is_pruned):
    augment = ("augment", "viewpoint", stored.root, "--include-held-out", "--jobs", 1, "--json")
    cli(*augment)
    cli("episodes", "reject", stored.root, 2, "--reason", "blurred")
    if is_pruned:
        cli("episodes", "prune", stored.root, "--yes")
    kept = [each.id for each in stored.store.kept()]
    for factor, old, new in (("object", "tissue_bag", "tissues"), ("viewpoint", "left", "port")):
        rename(stored, factor, old, new)
        stored = edited(stored, old, new)
        assert json.loads(cli(*augment).out)["added"] == 0
        assert [each.id for each in stored.store.kept()] == kept
