"""Viewpoint augmentation, and what becomes of augmented episodes."""

import json
import shutil

import numpy as np
import pytest
from helpers import collect_in_process, edit, small_study

from robot_stack.core.progress import ignore
from robot_stack.core.workers import IN_PROCESS
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.study import Study
from robot_stack.datasets.verification import verify
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.training_set import trainable
from robot_stack.vision.augment.run import Scope, augment
from robot_stack.vision.augment.viewpoint import Viewpoints

pytestmark = pytest.mark.heavy

DEEP = {"width": 96, "height": 72, "depth": True}
MODEL = """
def mirror(image, depth_m, source, target):
    assert depth_m.shape == image.shape[:2] == (source["height"], source["width"])
    assert 0.3 < depth_m[36, 48] < 1 and target["camera_to_base"].shape == (4, 4)
    return image[:, ::-1]

def floats(image, *_):
    return image / 255

def broken(*_):
    raise ValueError("no weights")
"""


@pytest.fixture(scope="module")
def _demos(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("deep") / "study", rate_hz=5)
    cameras = {name: each.model_copy(update=DEEP) for name, each in SIM_RIG.cameras.items()}
    collect_in_process(study, rig=SIM_RIG.model_copy(update={"cameras": cameras}))
    return study


@pytest.fixture
def demos(_demos, tmp_path, monkeypatch):
    monkeypatch.setattr("robot_stack.analysis.report.contact_sheet._MOMENTS", 2)
    return Study.open(shutil.copytree(_demos.root, tmp_path / "study"))


def add_views(study, method="auto", listener=ignore, only=(), **options):
    return augment(study, Viewpoints(study, method, **options), Scope(only, True), IN_PROCESS, listener)


def contents(study):
    return {path.name: path.read_bytes() for path in study.paths.episodes.iterdir()}


def labels(manifest, study):
    return [manifest.label(cell) for cell in (*study.spec.base_cells, *study.spec.held_out_cells)]


def test_second_views_fill_held_out_cells_only_when_asked_and_are_labelled(cli, demos):
    before, command = contents(demos), ("augment", "viewpoint", demos.root, "--jobs", 1)
    refused = cli(*command)
    assert (refused.status, "--include-held-out" in refused.err) == (2, True)
    assert "nothing was added" in cli(*command, "--include-held-out", "--preview", "--only", 0).out
    assert (contents(demos), demos.paths.log.exists()) == (before, False)
    assert (demos.paths.reports / "augment-viewpoint.png").read_bytes()[1:4] == b"PNG"

    done = json.loads(cli(*command, "--include-held-out", "--json").out)
    assert (done["added"], done["pairs"][0]["nmi_before"], done["pairs"][0]["nmi_after"]) == (4, 1, 0)
    assert before.items() <= contents(demos).items()
    episodes = demos.store.demos()
    for source, made in zip(episodes[:4], episodes[4:], strict=True):
        assert (made.info.derivation.source, made.info.derivation.method) == (source.info.id, "second_view")
        assert made.cameras() == [made.info.camera] == [made.info.tags["viewpoint"]] != [source.info.camera]
        assert list(made.jpegs(made.info.camera)) == list(source.jpegs(made.info.camera))
        assert np.array_equal(made.commands().values, source.commands().values)
    assert (verify(demos, ignore).problems, demos.plan().done) == ([], 4)
    audit = json.loads(cli("audit", demos.root, "--json").out)
    assert (audit["pairs"][0]["nmi"], audit["augmentation"]) == (0, done["pairs"])

    for name, flags, label in (("with", (), "second_view"), ("without", ("--originals",), "unseen")):
        cli("train", demos.root, "--name", name, "--steps", 10, "--blind", *flags)
        assert (
            labels(read_checkpoint_manifest(demos.paths.checkpoint(name)), demos)
            == ["seen"] * 2 + [label] * 2
        )


def test_synthesised_views_are_nearer_the_truth_with_depth_than_by_the_plane(demos):
    errors = {}
    for method in ("depth", "plane"):
        ((source, made),) = add_views(demos, method, only=["0"]).samples
        truth, own = (np.array(list(source.images(name)), float) for name in ("right", "left"))
        errors[method] = np.abs(np.array(list(made.images("right"))) - truth).mean()
        assert (made.info.label, made.info.derivation.method) == ("synthetic", method)
    assert errors["depth"] < 0.7 * errors["plane"] < 0.7 * np.abs(own - truth).mean()
    assert errors["depth"] < 0.35 * np.abs(own - truth).mean()


def test_an_interrupted_run_resumes_to_the_same_bytes_and_one_undo_reverts_it(cli, demos, tmp_path):
    def interrupt(progress):
        raise KeyboardInterrupt

    unbroken = Study.open(shutil.copytree(demos.root, tmp_path / "unbroken"))
    add_views(unbroken, "plane")
    with pytest.raises(KeyboardInterrupt):
        add_views(demos, "plane", interrupt)
    resumed = add_views(demos, "plane")
    assert (len(resumed.made), resumed.already_there, contents(demos)) == (3, 1, contents(unbroken))
    cli("episodes", "undo", demos.root)
    assert len(demos.store.kept()) == 4
    assert (len(add_views(demos, "plane").made), len(demos.store.kept()), contents(demos)) == (
        4,
        8,
        contents(unbroken),
    )


def test_an_augmented_episode_is_rejected_and_restored_with_its_source(cli, demos):
    def counted():
        return [int(entry.name[:6]) for entry in demos.store.kept()]

    add_views(demos)
    cli("episodes", "reject", demos.root, 0, 7)
    cli("episodes", "retag", demos.root, 1, 5, "--instruction", "lift it")
    assert counted() == [1, 2, 3, 6]
    assert "its source 000000" in cli("episodes", "restore", demos.root, 4).err
    assert "retag its source" in cli("episodes", "retag", demos.root, 6, "--instruction", "x").err
    assert [each.instruction for each in add_views(demos).made] == ["lift it"]
    cli("episodes", "restore", demos.root, 0)
    assert counted() == [0, 1, 2, 3, 4, 6, 8]


def test_other_options_take_the_place_of_the_earlier_ones(cli, demos):
    def heights():
        return [each.derivation.options["table_height_m"] for each in demos.store.kept() if each.derivation]

    for height_m in (0.0, 0.01, 0.0):
        add_views(demos, "plane", only=["0"], table_m=height_m)
        assert heights() == [height_m]
    cli("episodes", "undo", demos.root)
    assert heights() == [0.01]
    cli("episodes", "reject", demos.root, 5)
    assert heights() == []


def test_earlier_options_count_again_after_their_episode_was_pruned(cli, demos):
    for height_m in (0.0, 0.01, 0.0):
        add_views(demos, "plane", only=["0"], table_m=height_m)
        cli("episodes", "prune", demos.root, "--undone", "--yes")
        (made,) = (each.derivation for each in demos.store.kept() if each.derivation)
        assert made.options["table_height_m"] == height_m


def test_a_merge_from_a_backup_leaves_out_what_was_made_from_a_pruned_demo(cli, demos, tmp_path):
    add_views(demos, "plane", only=["0"])
    backup = shutil.copytree(demos.root, tmp_path / "backup")
    cli("episodes", "reject", demos.root, 0)
    assert "(1 rejected, 1 undone)" in cli("verify", demos.root).out
    cli("episodes", "prune", demos.root, "--yes")
    assert "Merged 0 demos" in cli("episodes", "merge", demos.root, backup).out
    assert [each for each in demos.store.catalogue().entries if each.derivation] == []


def test_a_fixed_calibration_is_used_and_another_method_is_pointed_out(demos):
    first = add_views(demos, "plane", only=["0"])
    moved = {"right": SIM_RIG.cameras["right"].model_copy(update=DEEP | {"fov_deg": 50}).calibration}
    assert (
        len(add_views(demos, "plane", only=["0"], calibration=lambda _: moved).made),
        len(demos.store.kept()),
    ) == (
        1,
        5,
    )
    assert (first.overlapping, add_views(demos, only=["0"]).overlapping) == (0, 1)


def test_a_cell_that_is_held_out_later_is_protected_again(demos):
    study = edit(demos, held_out=[])
    add_views(study)
    study = edit(study, held_out=[{"object": "tissue_bag", "viewpoint": "right"}])
    assert sum(study.store.is_held_out(each.tags, each.derivation) for each in study.store.kept()) == 2
    snacks, tissues = (
        {"object": f"{name}_bag", "viewpoint": view}
        for name, view in (("snack", "right"), ("tissue", "left"))
    )
    study = edit(study, cells=[{"factors": snacks, "count": 2}], held_out=[tissues])
    assert {each.info.tags["object"] for each in trainable(study.store, "new", study.store.demos())} == {
        "snack_bag"
    }


def test_an_export_labels_what_was_made_and_an_import_remembers(cli, demos, tmp_path):
    add_views(demos, only=["0"])
    add_views(demos, "plane", only=["1"])
    flags = ("--format", "aloha", "--include-held-out", "--jobs", 1, "--json")
    done = json.loads(cli("export", demos.root, tmp_path / "out", *flags).out)
    assert sorted(each["label"] for each in done["cells"]) == ["second_view", "seen", "seen", "synthetic"]
    assert (
        json.loads(cli("export", demos.root, tmp_path / "all", "--views", "all", *flags).out)["episodes"] == 9
    )
    assert cli("import", tmp_path / "out", tmp_path / "back").status == 0
    back = [each.info.label for each in Study.open(tmp_path / "back").store.demos()]
    assert back == ["seen"] * 4 + ["second_view", "synthetic"]
    cli("episodes", "reject", tmp_path / "back", 0)
    assert len(Study.open(tmp_path / "back").store.kept()) == 4


def test_a_users_model_gets_each_frame_and_its_mistakes_are_named(cli, demos, tmp_path):
    (path := tmp_path / "views.py").write_text(MODEL)
    ((source, made),) = add_views(demos, only=["0"], model=f"{path}:mirror").samples
    pairs = zip(source.images("left"), made.images("right"), strict=True)
    assert max(np.abs(one[:, ::-1].astype(int) - other).mean() for one, other in pairs) < 4
    failures = {"floats": "uint8", "broken": "no weights", "absent": "no function", "": "names no function"}
    for name, words in failures.items():
        done = cli(
            "augment", "viewpoint", demos.root, "--include-held-out", "--jobs", 1, "--model", f"{path}:{name}"
        )
        assert (done.status, words in done.err) == (2, True), done.err
    assert len(demos.store.kept()) == 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("viewpoint", "--method", "dept"), "did you mean 'depth'"),
        (("viewpoint", "--only", "99"), "No episode is"),
        (("viewpoint", "--ray", "somewhere"), "HOST:PORT"),
        (("viewpoint", "--ray", "127.0.0.1:1", "--jobs", 2), "leave out one"),
        (("objects", "--click", "12;40"), "is no click"),
        (("objects", "--sam-size", 200), "multiple of 32"),
    ],
)
def test_bad_options_are_explained(cli, demos, arguments, words):
    done = cli("augment", arguments[0], demos.root, *arguments[1:])
    assert (done.status, words in done.err, len(demos.store.kept())) == (2, True, 4), done.err


def test_a_view_that_nothing_is_known_of_is_refused(cli, demos):
    factors = demos.spec.model_dump(mode="json")["factors"]
    factors["viewpoint"]["values"].append("top")
    done = cli("augment", "viewpoint", edit(demos, factors=factors).root)
    assert (done.status, "the camera top has no calibration" in done.err) == (2, True)
