"""`episodes trim` and `episodes prune`, and the checks of the log."""

import json
import multiprocessing
import re
import shutil

import numpy as np
import pytest
from helpers import FIXTURE, add_still_demo

from robot_stack.api import open_study
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import ignore
from robot_stack.datasets import curation, log, lookup, pruning
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.selection import ViewFilter, select
from robot_stack.datasets.log_check import misdirected_entries
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.robot.messages import JointSample

CELL = {"object": "sponge", "viewpoint": "left"}


def copy_of(name, folder):
    return Study.open(shutil.copytree(FIXTURE.with_name(name), folder / name))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def stored(tmp_path):
    return copy_of("study-v1", tmp_path)


def test_every_reader_of_steps_sees_a_trim_until_it_is_undone(cli, stored):
    whole = list(open_study(stored.root).episodes[0].steps())
    assert cli("episodes", "trim", stored.root, 0, "--start", 1, "--end", 3).status == 0
    steps = list(open_study(stored.root).episodes[0].steps())
    for step, expected in zip(steps, whole[5:16], strict=True):
        assert all(
            np.array_equal(getattr(step, key), getattr(expected, key)) for key in ("image", "state", "action")
        )
    view = select(stored.store, ViewFilter())[0][0]
    assert len(ExportClip.of(view, 5, keep_idle=True)) == 11
    replayed = lookup.open_in_study(view.episode.path).commands()
    assert (replayed.duration_s, replayed.values[0].tolist()) == (2, whole[5].action.tolist())
    assert json.loads(cli("episodes", "list", stored.root, "--json").out)["episodes"][0]["duration_s"] == 2
    cli("episodes", "undo", stored.root)
    assert len(align(stored.store.demos()[0], 5)) == len(whole)


def test_an_idle_start_is_found_once(cli, stored):
    info = stored.store.demos()[0].info.model_copy(
        update={"id": "1" * 32, "measurements": None, "camera": ""}
    )
    with EpisodeWriter(stored.paths.drafts / "draft.h5") as writer:
        for step in range(50):  # It first moves at 3 s.
            sample = JointSample(step * 10**8, np.full(7, 0.01 * max(0, step - 29)))
            writer.add_state(sample, 0)
            writer.add_command(sample, 0)
        stored.store.add_recording(writer, info)
    assert "2.6 s" in cli("episodes", "trim", stored.root, 2, "--preview").out
    assert stored.store.kept()[2].span is None
    cli("episodes", "trim", stored.root)
    assert stored.store.kept()[2].span == log.Span(start_ns=26 * 10**8, end_ns=49 * 10**8)
    assert "Trimmed 0 demos" in cli("episodes", "trim", stored.root).out


def test_an_augmented_episode_follows_the_trim_of_its_source(cli, tmp_path):
    study = copy_of("augmented-v1", tmp_path)
    cli("episodes", "trim", study.root, 0, "--end", 2)
    assert [each.states().duration_s for each in study.store.demos()] == [2, 2]
    assert "trim its source" in cli("episodes", "trim", study.root, 1, "--end", 1).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((0, "--start", 99), "leaves under"),
        ((0, "--start", 2, "--end", 1), "leaves under"),
        ((0, "--end", "nan"), "takes the seconds"),
        (("--start", 1), "name them"),
        (("5fa514d2", "--start", 1), "is a trial"),
    ],
)
def test_a_wrong_trim_is_refused(cli, stored, words, message):
    assert message in cli("episodes", "trim", stored.root, *words).err
    assert not stored.log.decisions().spans


def test_prune_deletes_only_what_it_listed_and_leaves_a_whole_study(cli, stored, tmp_path):
    laptop = copy_of("study-v1", tmp_path / "laptop")
    stored.paths.set_aside.mkdir()
    (stored.paths.set_aside / "cafe0123.h5").write_bytes(b"cut off")
    cli("episodes", "reject", stored.root, 1, "5fa514d2")
    listed = cli("episodes", "prune", stored.root).out
    assert re.search(r"rejected +1 +128.7 kB", listed)
    assert "To delete 2 episodes" in listed
    assert len(names(stored.paths.episodes)) == 2
    assert "Deleted 2 episodes" in cli("episodes", "prune", stored.root, "--yes").out
    assert (names(stored.paths.episodes), names(stored.paths.set_aside)) == (["000000-5f0a4cc9.h5"], [])
    assert len(names(stored.paths.trials)) == 4
    assert curation.merge(stored.store, laptop.store, ignore) == ([], 2)
    add_still_demo(stored, CELL, "lift it", {"left": 100})
    assert names(stored.paths.episodes)[-1].startswith("000002")
    found = json.loads(cli("verify", stored.root, "--json").out)
    assert found["problems"] == []
    assert not [each for each in found["warnings"] if "has no number" in each]
    assert "1 had been pruned" in cli("episodes", "undo", stored.root).out


@pytest.mark.parametrize("deleted", [1, 2])
def test_a_prune_that_dies_brings_no_augmented_copy_back(tmp_path, deleted):
    def die(progress):
        if progress.done == deleted:
            raise KeyboardInterrupt

    study = copy_of("augmented-v1", tmp_path)
    add_still_demo(study, study.store.kept()[0].tags, "lift it", {"left": 100})
    source, _, other = study.store.kept()
    curation.reject(study, [source], "")
    with pytest.raises(KeyboardInterrupt):
        pruning.prune(study, die)
    assert [each.id for each in study.store.kept()] == [other.id]
    pruning.prune(study, ignore)
    assert names(study.paths.episodes) == [other.file]


def test_prune_spares_a_restore_that_was_killed_and_a_running_session(stored):
    entry = stored.store.kept()[1]
    stored.paths.set_aside.mkdir()
    entry.path.rename(stored.paths.set_aside / entry.file)
    with stored.paths.lock("collect"), pytest.raises(RobotStackError, match="Another `collect`"):
        pruning.prune(stored, ignore)
    stored.log.append(log.Restored(episodes=(entry.id,), from_set_aside=(entry.id,)))
    assert pruning.prune(stored, ignore) == []


def test_no_changed_byte_of_the_log_changes_an_entry_unnoticed(tmp_path):
    path, entries = tmp_path / "log.jsonl", [log.Rejected(episodes=("5f0a4cc9",), reason="blurred")]
    log.append(path, entries[0])
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        if place in range(whole.index(b"crc32"), whole.index(b"crc32") + 5):
            assert log.read(path) == entries  # Only the checksum's own key is misspelt.
        else:
            with pytest.raises(InputError):
                log.read(path)


def test_verify_names_a_changed_line_and_its_fix_works(cli, stored):
    cli("episodes", "reject", stored.root, 0)
    path = stored.paths.log
    path.write_text(path.read_text().replace("5f0a4cc9", "5f0a4cc8"))
    (problem,) = json.loads(cli("verify", stored.root, "--json").out)["problems"]
    assert "line 2 fails its checksum" in problem
    path.write_text(path.read_text().replace(re.search("`(.*)`", problem)[1], ""))
    # That is now a line as earlier releases wrote them, and its id is still wrong.
    (problem,) = json.loads(cli("verify", stored.root, "--json").out)["problems"]
    path.write_text(path.read_text().replace(*re.search(r"names (\w+),.* to (\w+)\.", problem).groups()))
    assert (list(misdirected_entries(stored)), len(stored.store.kept())) == ([], 1)


def test_a_damaged_log_does_not_make_a_pruned_demo_look_lost(cli, stored):
    cli("episodes", "reject", stored.root, 0, "--reason", "blurred")
    cli("episodes", "prune", stored.root, "--yes")
    stored.paths.log.write_text(stored.paths.log.read_text().replace("blurred", "blurry"))
    found = json.loads(cli("verify", stored.root, "--json").out)
    assert (len(found["problems"]), found["warnings"]) == (1, [])


def test_verify_waits_for_its_worker_to_end(cli, stored):
    before = set(multiprocessing.active_children())
    assert cli("verify", stored.root).status == 0
    assert set(multiprocessing.active_children()) <= before


def test_a_stored_log_of_a_rename_a_trim_and_a_pruning(cli, stored):
    """The fixture holds what those changed in a copy of study-v1. Never regenerate it."""
    shutil.copytree(FIXTURE.with_name("tidied-v1"), stored.root, dirs_exist_ok=True)
    (stored.paths.episodes / "000001-a15c945a.h5").unlink()
    study = Study.open(stored.root)
    (demo,) = study.store.demos()
    assert (demo.info.instruction, demo.states().duration_s) == ("put the tissues on the plate", 2)
    assert study.log.decisions().pruned_numbers(study.paths.episodes) == {1}
    assert cli("verify", study.root).status == 0


@pytest.mark.heavy
def test_an_import_does_not_bring_a_pruned_demo_back(cli, stored, tmp_path):
    other = tmp_path / "other"
    assert cli("export", stored.root, tmp_path / "out", "--format", "aloha", "--jobs", 1).status == 0
    assert cli("import", tmp_path / "out", other).status == 0
    cli("episodes", "reject", other, 0)
    cli("episodes", "prune", other, "--yes")
    again = json.loads(cli("import", tmp_path / "out", other, "--json").out)
    assert (again["imported"], again["skipped"], len(names(other / "episodes"))) == (0, 2, 1)
