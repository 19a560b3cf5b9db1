"""`archive`: what it keeps, what it refuses, and that the reader hides the difference."""

import io
import json
import os
import shutil
import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest
from helpers import FIXTURE
from hypothesis import given, settings
from hypothesis import strategies as st
from running import COMMAND

from robot_stack.core import ffv1, files, h264
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import encode_depth, encode_jpeg
from robot_stack.datasets import archive as archiving
from robot_stack.datasets.archive import archive
from robot_stack.datasets.archived_copy import write_copy
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.robot.messages import Frame, JointSample

INFO = EpisodeFile.open(min((FIXTURE / "episodes").iterdir())).info


class NoWorker:
    """Saves the second that the inspector's process takes to start."""

    def inspect(self, path):
        return EpisodeFile.open(path).info

    def close(self):
        pass


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(archiving, "Inspector", NoWorker)


def add_demo(study, sizes=((48, 64),) * 30, *, depth=False):
    """A view that pans, so that no two frames are alike. Its stamps are uneven, and it has lost frames."""
    index = len(study.store.kept())
    random = np.random.default_rng(index)
    scene = cv2.resize(random.integers(256, size=(8, 24, 3), dtype=np.uint8), (400, 128))
    with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
        for row in range(len(sizes) or 1):
            sample = JointSample(row * 10**8, random.random(7))
            writer.add_state(sample, sample.stamp_ns)
            writer.add_command(sample, sample.stamp_ns)
        for row, (height, width) in enumerate(sizes):
            jpeg, stamp_ns = encode_jpeg(scene[:height, 4 * row : 4 * row + width]), row * 10**8 + row**3
            png = encode_depth(random.choice(np.uint16([0, 1, 700, 65535]), (15, 21))) if depth else None
            writer.add_frame("left", Frame(stamp_ns, 2 * row, jpeg, depth_png=png), stamp_ns + 7)
        changes = {"id": f"{index:08d}", "index": index, "measurements": None, "camera": "left" * bool(sizes)}
        return study.store.add_recording(writer, INFO.model_copy(update=changes))


def contents(study):
    return {path: path.read_bytes() for path in study.paths.episodes.iterdir()}


def flip_a_byte_of(path, dataset):
    with h5py.File(path) as file:
        row = file[dataset][5].tobytes()
    content = bytearray(path.read_bytes())
    content[content.index(row) + len(row) // 2] ^= 1
    path.write_bytes(content)


def test_all_but_the_colours_stays_exact(study, tmp_path, quick):
    episode = add_demo(study, depth=True)
    original = EpisodeFile.open(shutil.copy(episode.path, tmp_path / "original.h5"))
    episode.path.chmod(0o640)
    result = archive(study.paths)
    assert (result.archived, result.bytes_after < result.bytes_before) == (1, True)
    assert (episode.is_archived, EpisodeFile.open(episode.path).info) == (True, original.info)
    assert episode.path.stat().st_mode & 0o777 == 0o640
    with h5py.File(original.path) as before, h5py.File(episode.path) as after:
        assert (before.attrs["format_version"], after.attrs["format_version"]) == (1, 2)
        frames = [f"cameras/left/{name}" for name in ("stamp_ns", "arrival_ns", "number")]
        for name in ("state/position", "state/stamp_ns", "command/position", "command/arrival_ns", *frames):
            assert np.array_equal(before[name], after[name])
    assert np.array_equal(list(episode.depths_m("left")), list(original.depths_m("left")))
    old, new = (np.array(list(each.images("left"))) for each in (original, episode))
    assert min(map(cv2.PSNR, old, new)) == pytest.approx(result.lowest_psnr_db, abs=0.06)
    assert result.lowest_psnr_db > 33
    assert new.mean(axis=(0, 1, 2)) == pytest.approx(old.mean(axis=(0, 1, 2)), abs=0.3)


def test_rows_are_read_in_any_order(study, quick):
    episode = add_demo(study)
    archive(study.paths)
    in_order = list(episode.images("left"))

    @settings(max_examples=30, deadline=None, derandomize=True)
    @given(st.lists(st.integers(-1, 29), max_size=8))
    def check(rows):
        expected = [in_order[row] for row in rows]
        assert np.array_equal(list(episode.images("left", rows)), expected)
        assert np.array_equal(episode.images_at(("left", row) for row in rows), expected)

    check()
    assert episode.jpeg("left", 17) == list(episode.jpegs("left"))[17] == encode_jpeg(in_order[17])


@pytest.mark.parametrize("sizes", [[(47, 63)], [(48, 63)], [(1, 1)], [(48, 64)] * 7 + [(33, 20)] * 8])
def test_frames_keep_their_size(study, sizes, quick):
    sizes *= 60 // len(sizes)
    episode = add_demo(study, sizes)
    assert archive(study.paths).archived == 1
    assert [each.shape[:2] for each in episode.images("left")] == sizes
    assert episode.image("left", 8).shape[:2] == sizes[8]


def test_the_command_skips_what_it_cannot_or_need_not_archive(cli, study):
    done = add_demo(study)
    write_copy(done, done.path)
    intact, flipped, cut, _ = add_demo(study), add_demo(study), add_demo(study), add_demo(study, ())
    flip_a_byte_of(flipped.path, "cameras/left/jpeg")
    cut.path.write_bytes(cut.path.read_bytes()[:5000])
    before = contents(study)
    result = cli("archive", study.root, "--json", "--jobs", 1)
    found = json.loads(result.out)
    assert (result.status, "lossy for colour" in " ".join(result.err.split())) == (1, True)
    assert (found["archived"], found["already_archived"], found["without_images"]) == (1, 1, 1)
    assert [each.split()[0] for each in found["problems"]] == [str(flipped.path), str(cut.path)]
    assert [path for path, content in contents(study).items() if content != before[path]] == [intact.path]


def test_verify_finds_damage_in_video_and_in_depth(cli, study, quick):
    episodes = [add_demo(study, depth=True) for _ in range(3)]
    archive(study.paths)
    flip_a_byte_of(episodes[0].path, "cameras/left/h264")
    flip_a_byte_of(episodes[1].path, "cameras/left/depth_ffv1")
    found = json.loads(cli("verify", study.root, "--json").out)
    assert (found["episodes"], len(found["problems"])) == (1, 2)
    with pytest.raises(RobotStackError, match="row 5 of cameras/left/h264 fails its checksum"):
        episodes[0].image("left", 6)


@pytest.mark.parametrize(
    ("module", "fault", "cause"),
    [
        (h264, lambda encode: lambda images: encode(255 - each for each in images), "a PSNR of only"),
        (h264, lambda encode: lambda images: list(encode(images))[:-1], "could not be read back"),
        (ffv1, lambda encode: lambda depth: encode(depth | 1), "the depth of left differs"),
    ],
)
def test_a_wrong_copy_replaces_nothing(study, monkeypatch, quick, module, fault, cause):
    add_demo(study, depth=True)
    before = contents(study)
    monkeypatch.setattr(module, "encode", fault(module.encode))
    (warning,) = archive(study.paths).warnings
    assert (cause in warning, contents(study), list(study.paths.drafts.iterdir())) == (True, before, [])


def test_an_episode_that_would_grow_keeps_its_jpegs(study, quick):
    episode = add_demo(study, [(2, 2)])
    (warning,) = archive(study.paths).warnings
    assert ("no smaller" in warning, episode.is_archived) == (True, False)


def test_it_resumes_and_clears_the_drafts_of_a_killed_run(study, quick):
    first, second = add_demo(study), add_demo(study)

    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        archive(study.paths, listener=interrupt)
    assert (first.is_archived, second.is_archived) == (True, False)
    files.write_atomically(study.paths.drafts / "archive" / "left.draft", b"half")
    result = archive(study.paths)
    assert (result.archived, result.already_archived, list(study.paths.drafts.iterdir())) == (1, 1, [])


def test_the_keys_of_a_later_release_are_kept(study, quick):
    episode = add_demo(study)
    with h5py.File(episode.path, "r+") as file:
        file.attrs["info"] = json.dumps(json.loads(file.attrs["info"]) | {"weather": "雨"})
        del file.attrs["info_crc32"]
    archive(study.paths)
    assert episode.is_archived
    with h5py.File(episode.path) as file:
        assert json.loads(file.attrs["info"])["weather"] == "雨"


@pytest.mark.parametrize("activity", ["collect", "evaluate", "archive"])
def test_it_refuses_to_run_beside_a_session_or_another_archive(study, activity):
    episode = add_demo(study)
    with study.paths.lock(activity), pytest.raises(RobotStackError, match=r"A session is|Another `archive`"):
        archive(study.paths)
    assert not episode.is_archived


def test_no_session_starts_meanwhile(study, quick):
    def start_a_session(_):
        with pytest.raises(RobotStackError, match="or `archive`, is running"), study.paths.lock("collect"):
            pass

    add_demo(study)
    assert archive(study.paths, listener=start_a_session).archived == 1


def test_a_read_only_folder_is_refused_at_once(study, monkeypatch):
    add_demo(study)
    monkeypatch.setattr(
        os, "access", lambda path, _: path != study.paths.episodes
    )  # Root may write anywhere.
    with pytest.raises(RobotStackError, match="episodes is read-only"):
        archive(study.paths)


def test_a_nearly_full_disk_is_refused(study, monkeypatch, quick):
    add_demo(study)
    monkeypatch.setattr(files, "free_mb", lambda _: 0.01)
    with pytest.raises(RobotStackError, match="make that much room"):
        archive(study.paths)


def test_a_disk_that_fills_midway_loses_nothing(study):
    add_demo(study)
    before = contents(study)
    command = ["sh", "-c", 'ulimit -f 40; exec "$@"', "sh", *COMMAND, "archive", study.root, "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)
    assert (done.returncode, "make room" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert (contents(study), list(study.paths.drafts.iterdir())) == (before, [])


def test_a_terminal_is_asked_first(cli, study, monkeypatch, quick):
    episode = add_demo(study)
    for answer in ("", "y"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
        sys.stdin.isatty = lambda: True
        cli("archive", study.root)
        assert episode.is_archived == bool(answer)


@pytest.mark.heavy
def test_the_commands_read_an_archived_study(cli, tmp_path, models):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))

    def run(*words):
        result = cli(*words, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    def results(out):
        exported = run("export", study.root, out, "--format", "lerobot", "--jobs", 1)
        return exported["id"], exported["steps"], run("report", study.root), run("plan", study.root)

    before = results(tmp_path / "before")
    assert run("archive", study.root, "--jobs", 1)["archived"] == 6
    assert results(tmp_path / "after") == before
    encoders = ("--image-encoder", models[0], "--text-encoder", models[1])
    run("audit", study.root, "--features", "--by", "viewpoint", *encoders)
    run("augment", "viewpoint", study.root, "--include-held-out", "--jobs", 1)
    assert [each.is_archived for each in study.store.demos()] == [True, True, False, False]
