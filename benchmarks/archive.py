"""The size, the PSNR and the loader's rate of episodes before and after `archive`, beside LeRobot's.

    python benchmarks/archive.py VIDEO PYTHON_WITH_LEROBOT

Each recorder of writer.py stores the same frames of VIDEO. Every PSNR is against those raw frames, from the
mean squared RGB error of both cameras in the first episode. The loader's rate is that of dataset.py.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import dataset
import numpy as np
import writer
from common import CHECKOUT, COMMAND, environment_for, parser_for


def psnr_db(footage, images_of):
    errors = [
        cv2.norm(image, raw, cv2.NORM_L2SQR) / raw.size
        for camera, raws in zip(writer.CAMERAS, (footage, footage[::-1]), strict=True)
        for image, raw in zip(itertools.islice(images_of(camera), len(raws)), raws, strict=True)
    ]
    return 10 * np.log10(255**2 / np.mean(errors))


def size_mb(folder):
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file()) / writer.EPISODES / 1e6


def samples_a_cpu_second(python, reader, folder, rounds):
    def once():
        dataset.run(python, "dataset.py", "--read", reader, folder)
        return json.loads((folder / "rate.json").read_text())

    return statistics.median(once() for _ in range(rounds))


def as_lerobot_reads(frame):
    return frame.to_ndarray(format="rgb24")


def converted_like_ours(frame):
    """Without FFmpeg's rounding and blocky colours, so that only the codecs are compared."""
    planes = frame.to_ndarray().astype(np.float32)
    y = (planes[: frame.height] - 16) / 219
    halves = (planes[frame.height :].reshape(2, frame.height // 2, -1) - 128) / 224 + 0.5
    cb, cr = (cv2.resize(each, y.shape[::-1]) for each in halves)
    return (
        (255 * cv2.cvtColor(cv2.merge([y, cr, cb]), cv2.COLOR_YCrCb2RGB))
        .round()
        .clip(0, 255)
        .astype(np.uint8)
    )


def lerobot_psnr_db(folder, footage, convert):
    def images_of(camera):
        with av.open(min((folder / "videos" / f"observation.images.{camera}").rglob("*.mp4"))) as video:
            yield from map(convert, video.decode(video=0))

    return psnr_db(footage, images_of)


def main():
    from robot_stack.datasets.study import Study

    parser = parser_for(__doc__)
    parser.add_argument("video", nargs="?")
    parser.add_argument("python_with_lerobot", nargs="?")
    arguments = parser.parse_args()
    footage = writer.footage_of(arguments.video, 6 if arguments.tiny else writer.FRAMES)
    footage, rounds = np.ascontiguousarray(footage), 1 if arguments.tiny else dataset.ROUNDS
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).resolve()
        ours, theirs = folder / "ours", folder / "lerobot"
        np.save(folder / "footage.npy", footage)

        def show(title):
            psnr = psnr_db(footage, Study.open(ours).store.demos()[0].images)
            rate = samples_a_cpu_second(sys.executable, "ours", folder, rounds)
            print(f"{title}: {size_mb(ours):.2f} MB, {psnr:.2f} dB, {rate:.0f} samples a CPU-second")

        dataset.run(sys.executable, "writer.py", "--record", "ours", folder)
        show("As recorded")
        before_s, command = sum(os.times()[2:4]), [*COMMAND, "archive", ours, "--yes", "--jobs", "1"]
        subprocess.run(command, check=True, timeout=600, env=environment_for(CHECKOUT))
        print(f"Archiving: {(sum(os.times()[2:4]) - before_s) / writer.EPISODES:.1f} CPU-seconds an episode")
        show("Archived")
        if python := arguments.python_with_lerobot:
            dataset.run(python, "writer.py", "--record", "lerobot", folder)
            print(f"LeRobot: {size_mb(theirs):.2f} MB; ratio {size_mb(ours) / size_mb(theirs):.2f}")
            for convert in (as_lerobot_reads, converted_like_ours):
                print(f"  {lerobot_psnr_db(theirs, footage, convert):.2f} dB, {convert.__name__}")


if __name__ == "__main__":
    main()
