"""`verify` and `episodes`, on real files."""

import json
import shutil

import h5py
import numpy as np
import pytest
from helpers import FIXTURE, ROOT, collect_in_process, edit, replace_text, small_study

from robot_stack.core.errors import InputError
from robot_stack.datasets import inspection
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study


@pytest.fixture
def episodes(cli, trained):
    def run(action, *arguments, status=0):
        result = cli("episodes", action, trained.root, *arguments)
        assert result.status == status, result.err
        return json.loads(result.out) if "--json" in arguments else result.out + result.err

    return run


def standings(episodes):
    return [each["status"] for each in episodes("list", "--json")["episodes"]]


def flip(path, content):
    stored = bytearray(path.read_bytes())
    stored[stored.rindex(content) + len(content) // 2] ^= 1
    path.write_bytes(stored)


def test_verify_names_each_kind_of_damage_and_counts_the_rest(cli, trained, monkeypatch):
    whole, *others = trained.store.demos()
    spare = [shutil.copy(whole.path, trained.paths.episodes / f"00001{n}-spare{n}.h5") for n in range(5)]
    with h5py.File(others[0].path) as file:
        jpeg = file["cameras/right/jpeg"][17].tobytes()
    flip(others[0].path, jpeg[-500:])
    flip(others[1].path, others[1].states().values[20].tobytes())
    flip(others[2].path, b"on the plate")
    spare[0].write_bytes(whole.path.read_bytes()[:5000])
    spare[1].write_text("no episode")
    with h5py.File(spare[2], "r+") as file:
        file["command/stamp_ns"][5] = 0
    with h5py.File(spare[3], "r+") as file:
        del file["cameras/right"]
    stored = bytearray(whole.path.read_bytes())
    heap = stored.rindex(b"GCOL", 0, stored.index(b"JFIF"))
    stored[heap + 16 : heap + 4096] = bytes(4080)  # HDF5 never finishes reading this.
    spare[4].write_bytes(stored)
    monkeypatch.setattr(inspection, "_BASE_TIMEOUT_S", 2)

    result = cli("verify", trained.root, "--json")
    found = json.loads(result.out)
    assert (result.status, found["episodes"]) == (1, 1)
    causes = {
        others[0].path: "row 17 of cameras/right/jpeg fails its checksum",
        others[1].path: "a stream fails its checksum",
        others[2].path: "its info fails its checksum",
        spare[0]: "truncated",
        spare[1]: "not an HDF5 file",
        spare[2]: "command/stamp_ns runs backwards",
        spare[3]: "cameras/right has 0 rows",
        spare[4]: "is damaged",
    }
    for path, cause in causes.items():
        assert any(line.startswith(str(path)) and cause in line for line in found["problems"]), cause
    assert any("would count twice" in line for line in found["problems"])


def test_verify_reads_files_without_checksums_and_warns_by_the_limits(cli, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    edit(study, quality={"min_brightness": 0.99})
    result = cli("verify", study.root, "--json")
    found = json.loads(result.out)
    assert (result.status, found["episodes"], found["trials"], found["problems"]) == (0, 2, 4, [])
    assert ["was dark" in line for line in found["warnings"]] == [True] * 6


def test_a_damaged_demo_hides_no_other_and_can_be_rejected(episodes, trained):
    path = trained.store.demos()[1].path
    path.write_bytes(path.read_bytes()[:5000])
    listed = episodes("list", "--json")
    assert (len(listed["episodes"]), path.name in listed["unreadable"][0]) == (3, True)
    episodes("reject", 1)
    assert trained.plan().done == 3


def test_a_rejected_demo_returns_its_slot_and_everything_can_be_undone(episodes, trained):
    stored = {path: path.read_bytes() for path in trained.paths.episodes.iterdir()}
    slot = trained.store.demos()[2].info.slot
    assert "Rejected 1 demo." in episodes("reject", 2, "--reason", "\x1b[2J[bold]late")
    assert (trained.plan().next_slot(), " [2J[bold]late" in episodes("list")) == (slot, True)
    assert "Rejected 2 demos; 1 needed no change" in episodes("reject", "1-3")
    episodes("restore", "object=snack_bag")
    history = [
        ["kept", "kept", "rejected", "kept"],
        ["kept", *["rejected"] * 3],
        ["kept", "kept", "rejected", "kept"],
    ]
    for expected in history:
        assert standings(episodes) == expected
        episodes("undo")
    assert standings(episodes) == ["kept"] * 4
    assert "no retag" in episodes("undo", status=2)
    assert {path: path.read_bytes() for path in trained.paths.episodes.iterdir()} == stored


def test_a_retag_carries_the_instruction_the_camera_and_the_target(cli, episodes, trained):
    before = trained.store.demos()[0].info
    episodes("retag", before.id[:8], "--tag", "object=sponge", "--tag", "viewpoint=right")
    info = trained.store.demos()[0].info
    assert (info.instruction, info.camera, info.scene.target) == (
        "put the sponge on the plate",
        "right",
        "sponge",
    )
    assert "recorded as object=tissue_bag" in episodes("show", 0)
    assert trained.plan().next_slot() == before.slot
    episodes("retag", 0, "--instruction", "tidy up")
    assert "held-out cells" in episodes("retag", 0, "--tag", "object=tissue_bag")
    assert trained.store.demos()[0].info.instruction == "tidy up"
    for _ in range(3):
        episodes("undo")
    assert trained.store.demos()[0].info == before


def test_retagging_fixes_a_renamed_value(episodes, trained):
    replace_text(trained, "tissue_bag", "tissues")
    episodes("retag", "object=tissue_bag", "--tag", "object=tissues")
    assert Study.open(trained.root).plan().next_slot() is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("retag", 0, "--tag", "object=spunge"), "did you mean 'sponge'?"),
        (("retag", 0, "--tag", "objekt=sponge"), "did you mean 'object'?"),
        (("retag", 0), "Nothing is to change"),
        (("reject", 0, 9), "No episode is '9'"),
        (("reject", "viewpoint=lft"), "did you mean 'left'?"),
        (("show", "0-3"), "stands for 4 episodes"),
        (("merge", "nowhere"), "There is no folder"),
    ],
)
def test_a_mistake_changes_nothing(episodes, trained, arguments, expected):
    assert expected in episodes(*arguments, status=2)
    assert not trained.paths.log.exists()


def test_a_merge_brings_what_the_other_study_keeps_once(cli, trained, tmp_path):
    study = small_study(tmp_path / "ours")
    collect_in_process(study, count=1)
    cli("episodes", "reject", trained.root, 1)
    cli("episodes", "retag", trained.root, 2, "--tag", "object=sponge")
    for news in ("Merged 3 demos", "Left out 3 demos"):
        assert news in cli("episodes", "merge", study.root, trained.root).out
        assert [each.info for each in study.store.demos()[1:]] == [
            each.info for each in trained.store.demos()
        ]
    cli("episodes", "undo", study.root)
    assert study.plan().done == 1
    cli("episodes", "merge", study.root, trained.root)
    assert (study.plan().done, len(list(study.paths.episodes.iterdir()))) == (4, 4)
    other = Study.create(tmp_path / "other", "object-background")
    assert "unknown object value" in cli("episodes", "merge", other.root, trained.root).err


def test_the_index_spares_reading_and_never_outlives_the_truth(episodes, trained, monkeypatch):
    first = episodes("list", "--json")
    with monkeypatch.context() as patch:
        patch.setattr(EpisodeFile, "open", None)
        assert episodes("list", "--json") == first
    store = trained.root / ".cache" / "episodes"
    store.write_bytes(store.read_bytes().replace(b"tissue_bag", b"snack_bag"))
    assert episodes("list", "--json") == first
    one, two, *_ = trained.store.demos()
    two.path.replace(one.path)
    assert [each["id"] for each in episodes("list", "--json")["episodes"]][:1] == [two.info.id]
    edit(trained, quality={"min_brightness": 0.99})
    assert len(episodes("list", "--flawed", "--only", "viewpoint=right", "--json")["episodes"]) == 2


def test_show_draws_an_image(episodes, tmp_path):
    shown = episodes("show", 1, "--picture", tmp_path / "sheet.png", "--json")
    assert (shown["flaws"], shown["info"]["measurements"]["cameras"]["left"]["samples"]) == ([], 50)
    assert (tmp_path / "sheet.png").read_bytes()[1:4] == b"PNG"


def test_the_documented_python_reads_steps_and_batches(episodes, trained, monkeypatch):
    episodes("reject", 1)
    episodes("retag", 2, "--tag", "viewpoint=right")
    trained.root.rename(trained.root.with_name("my-study"))
    monkeypatch.chdir(trained.root.parent)
    names = {}
    exec((ROOT / "docs/how-to/manage-episodes.md").read_text().split("```python")[1].split("```")[0], names)
    study, batch = names["study"], names["batch"]
    assert (len(study.episodes), batch["image"].shape, batch["actions"].shape) == (
        2,
        (8, 3, 224, 224),
        (8, 16, 7),
    )
    steps = [step for episode in study.episodes for step in episode.steps()]
    dataset = study.dataset(horizon=3)
    assert len(dataset) == len(steps) == 100
    item = dataset[70]
    assert np.array_equal((item["image"].permute(1, 2, 0) * 255).round(), steps[70].image)
    assert np.allclose(item["actions"], [step.action for step in steps[70:73]])
    assert (item["tags"]["object"], dataset[48]["is_pad"].tolist()) == ("snack_bag", [False, False, True])
    assert len(names["open_study"]("my-study", include_held_out=True).episodes) == 3


def test_a_rejection_outlasts_the_repair_of_its_file(episodes, trained):
    path = trained.store.demos()[0].path
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    episodes("reject", 0)
    path.write_bytes(whole)
    assert standings(episodes)[0] == "rejected"
    episodes("restore", 0)
    assert standings(episodes)[0] == "kept"


def test_one_undo_reverts_a_whole_restore(episodes, trained):
    first, *_, last = trained.store.demos()
    trained.paths.set_aside.mkdir()
    last.path.rename(trained.paths.set_aside / "aside.h5")
    episodes("reject", 0)
    assert "Restored 2 demos" in episodes("restore", first.path, "aside")
    episodes("undo")
    assert standings(episodes) == ["rejected", "kept", "kept", "undone"]


def test_a_missing_file_is_noticed(cli, trained):
    trained.store.demos()[1].path.unlink()
    assert "has no number 1." in cli("verify", trained.root).out


def test_a_demo_that_comes_back_by_export_and_import_never_counts_twice(cli, episodes, trained, tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    cli("export", trained.root, out, "--format", "aloha", "--only", "viewpoint=left", "--jobs", 1)
    for _ in range(2):
        cli("episodes", "undo", other, "--import")
        assert "2 imported" in cli("import", out, other).out
        cli(
            "episodes",
            "retag",
            other,
            "object=tissue_bag",
            "--tag",
            "object=Tissue Bag",
            "--instruction",
            "x",
        )
    assert "Restored 0" in cli("episodes", "restore", other, "0-3").out
    assert "only one may count" in cli("episodes", "restore", other, 0).err
    assert Study.open(other).store.known_values()["object"] == ["tissue_bag"]
    assert "Left out 2 demos" in episodes("merge", other)


def test_real_and_simulated_demos_do_not_meet(episodes, trained):
    with h5py.File(trained.store.demos()[0].path, "r+") as file:
        file.attrs["info"] = json.dumps(json.loads(file.attrs["info"]) | {"robot": "piper"})
        del file.attrs["info_crc32"]
    with pytest.raises(InputError, match="must not fill one plan"):
        trained.plan()
    episodes("reject", 0)
    assert "must not fill one plan" in episodes("restore", 0, status=2)
