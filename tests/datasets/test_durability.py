"""What was reported saved survives killed processes and a full disk."""

import hashlib
import random
import re
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from helpers import ROOT, collect_in_process, edit, small_study, write_piper_rig
from running import COMMAND, TIMEOUT_S, background, is_alive, wait_for

from robot_stack.core import files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import ignore
from robot_stack.datasets.verification import verify

KEPT = r"Kept .* as (\d{6}-\w{8})"


def digests(study):
    return {
        path.stem: hashlib.sha256(path.read_bytes()).digest() for path in study.paths.episodes.glob("*.h5")
    }


def kill_one(study, rig, folder, draw, *, window_s, victim=None):
    """Collects until a process is killed. Gives its name, and the episodes that were reported saved."""
    with background(folder, *COMMAND, "collect", study.root, "--rig", rig, "--auto", "--no-console") as job:
        job.until(lambda: len(job.children()) == (5 if rig == "sim" else 6))  # Only a PIPER has a leader.
        if victim or draw.random() < 0.9:  # The others strike while the nodes start.
            job.says(KEPT)
        time.sleep(draw.uniform(0, window_s))
        processes = {child.cmdline()[3]: child for child in job.children()}
        processes["command"] = psutil.Process(job.handle.pid)
        victim = victim or draw.choice([*sorted(processes), *["collector"] * 4])
        processes[victim].kill()
        status = job.wait()
        wait_for(lambda: not any(map(is_alive, job.seen)), timeout_s=60)
    if victim != "command":
        assert (status, f"The node {victim} was ended by signal 9" in job.output) == (1, True), job.output
        assert str(study.paths.node_logs / "collect" / f"{victim}.log") in job.output
    return victim, re.findall(KEPT, job.output)


def survive(study, rig, folder, seed, victims, window_s):
    draw = random.Random(seed)
    for victim in victims:
        before = digests(study)
        victim, reported = kill_one(study, rig, folder, draw, window_s=window_s, victim=victim)
        after, found = digests(study), verify(study, ignore)
        print(f"killed {victim}: {len(reported)} reported, {len(after)} in all, {found.set_aside} set aside")
        assert before.items() <= after.items()
        assert set(reported) <= after.keys() - before.keys()
        assert (found.problems, found.episodes, study.plan().done) == ([], len(after), len(after))
        assert len({each.info.slot for each in study.store.demos()}) == len(after)


@pytest.mark.e2e
def test_seeded_kills_lose_no_saved_episode(tmp_path):
    study = small_study(tmp_path / "study", count=500)
    survive(study, "sim", tmp_path, 0, ["collector", "command"], window_s=0.7)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 19))
def test_random_kills_on_the_simulator(tmp_path, seed):
    survive(small_study(tmp_path / "study", count=500), "sim", tmp_path, seed, [None] * 10, window_s=1.5)


@pytest.mark.slow
@pytest.mark.realtime
@pytest.mark.parametrize("seed", [19, 20])
def test_random_kills_on_the_emulated_rig(tmp_path, seed):
    rig = write_piper_rig(tmp_path / "rig.yaml", arm={"gentle_speed_rad_s": 1.0})
    survive(small_study(tmp_path / "study", count=500), rig, tmp_path, seed, [None] * 10, window_s=9)


def collect_in_a_child(study, before=""):
    program = (
        f"import os, sys; from helpers import *; {before}\n"
        "try: collect_in_process(Study.open(Path(sys.argv[1])))\n"
        "except Exception as error: sys.exit(f'{type(error).__name__}: {error}')"
    )
    command = (sys.executable, "-c", program, study.root)
    return subprocess.run(
        command, cwd=ROOT / "tests/support", capture_output=True, text=True, timeout=TIMEOUT_S
    )


@pytest.mark.heavy
def test_an_episode_that_a_kill_cut_off_is_set_aside_and_can_be_restored(cli, tmp_path):
    study = small_study(tmp_path / "study", count=1)
    die_in_the_fourth_second = (
        "from robot_stack.datasets.recorder import EpisodeRecorder; "
        "add = EpisodeRecorder.add; "
        "EpisodeRecorder.add = lambda it, seen: "
        "os.kill(os.getpid(), 9) if seen.now_ns > 35e8 else add(it, seen)"
    )
    assert collect_in_a_child(study, die_in_the_fourth_second).returncode == -9
    collect_in_process(study, count=1)
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert (aside.reason, study.store.demos()[0].info.slot) == (
        "its recording was cut off",
        aside.open().info.slot,
    )
    assert list(study.paths.drafts.iterdir()) == []
    assert cli("episodes", "restore", study.root, aside.name).status == 0
    assert len(study.store.demos()[1].states().values) == 31
    assert study.store.kept()[1].recorded.flaws == ("its recording was cut off",)


def test_a_failed_write_is_explained_and_harms_nothing(trained):
    study = edit(trained, cells=[{"factors": dict(cell), "count": 3} for cell in trained.spec.base_cells])
    before = digests(study)
    done = collect_in_a_child(
        study, f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (600_000,) * 2)"
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert re.match(r"RobotStackError: .*File too large.*make room", done.stderr)
    assert (digests(study), verify(study, ignore).problems) == (before, [])


@pytest.mark.heavy
def test_an_episode_stops_before_the_disk_is_full(study, monkeypatch):
    free_mb = iter([300] * 8 + [150])
    monkeypatch.setattr(files, "free_mb", lambda folder: next(free_mb))
    with pytest.raises(RobotStackError, match="150 MB are left"):
        collect_in_process(study)
    assert (len(study.store.demos()), len(study.store.catalogue(study.paths.set_aside).entries)) == (1, 1)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", disk], check=True, timeout=10)
    if not disk.is_mount():
        pytest.skip("only root may mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True, timeout=10)


@pytest.mark.slow
def test_a_disk_that_really_fills_up(cli, small_disk, tmp_path):
    study = small_study(small_disk / "study", count=3, quality={"min_free_mb": 0})
    full = cli("collect", study.root, "--rig", "sim", "--auto")
    assert (full.status, "make room" in full.err, "Traceback" in full.err) == (1, True, False), full.err
    saved = digests(study)
    assert (sorted(saved), len(saved) > 1) == (re.findall(KEPT, full.err), True)
    assert cli("verify", study.root).status == 0
    roomy = shutil.copytree(study.root, tmp_path / "roomy")
    assert "6 of 6 demos" in cli("collect", roomy, "--rig", "sim", "--auto").out
