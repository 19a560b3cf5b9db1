"""`collect` on the simulated arm, with real nodes."""

import subprocess

import cv2
import numpy as np
import pytest
from helpers import small_study, write_rig
from running import COMMAND, background, run

pytestmark = pytest.mark.e2e


@pytest.mark.realtime
def test_piped_input_that_ends_with_the_last_keep_is_no_failure(study, tmp_path):
    command = (*COMMAND, "collect", study.root, "--rig", "sim", "--count", 1, "--no-console")
    with background(tmp_path, *command, stdin=subprocess.PIPE, bufsize=0) as job:
        with job.handle.stdin as keys:
            keys.write(b"\n")
            job.says("script has ended")
            keys.write(b"\n")
        assert job.wait() == 0, job.output
    assert len(study.store.demos()) == 1


def test_more_frames_in_one_tick_than_dds_keeps_do_not_hold_up_the_run(tmp_path):
    """The video's 400 frames a tick stand in for a real camera's backlog after a long inference."""
    video = cv2.VideoWriter(str(tmp_path / "fast.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 2000, (64, 48))
    for _ in range(500):
        video.write(np.full((48, 64, 3), 128, np.uint8))
    video.release()
    rig = write_rig(tmp_path / "rig.yaml", driver="video", path="fast.mp4")
    study = small_study(tmp_path / "study", rate_hz=5)
    run(*COMMAND, "collect", study.root, "--rig", rig, "--auto", "--count", 1, "--no-console")
    assert len(study.store.demos()) == 1
