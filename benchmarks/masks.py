"""How well the object swap's masks agree with the simulator's true ones.

python benchmarks/masks.py FOLDER [SEED DEMOS]

It records DEMOS of each cell of both templates, and keeps them and their masks in FOLDER.
"""

import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco)

# isort: split
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import TEMPLATES, Study
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.messages import Snapshot
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.vision.augment.instructions import words_of
from robot_stack.vision.augment.masking import MaskRequest, Models
from robot_stack.vision.augment.prompts import grasp_point_m, seen_at
from robot_stack.vision.segmentation.masks import iou
from robot_stack.vision.segmentation.tracking import ObjectNotFoundError, keyframes_of

DETECTOR = "google/owlvit-base-patch32"


def true_masks(demo):
    scene = demo.info.scene
    with closing(Renderer(demo.info.calibration[demo.info.camera])) as renderer:
        for joints, poses in zip(demo.states().values.tolist(), demo.objects().values.tolist(), strict=True):
            snapshot = Snapshot(
                joints=joints, objects=dict(zip(scene.objects, poses, strict=True)), scene=scene
            )
            yield renderer.mask_of(scene.target, snapshot)


def record(folder, seed, count):
    for template in TEMPLATES:
        root = folder / f"{template}-{seed}"
        study = Study.open(root) if root.exists() else Study.create(root, template, seed)
        session = CollectionSession(SessionContext(study, SIM_RIG, "simulated"), auto=True, count=2 * count)
        run_in_process(session, SIM_RIG, study.spec.rate_hz)
        yield from study.store.demos()


def measure(name, demos, truths, models, folder):
    keyed, carried, worst, start_s = [], [], [], time.process_time()
    for demo, truth in zip(demos, truths, strict=True):
        pixels = () if models.detector else (seen_at(demo, grasp_point_m(demo))[0],)
        try:
            found = MaskRequest(demo, pixels, words_of(demo.info.scene.target), models, folder).masks()
        except ObjectNotFoundError:
            found = [np.zeros_like(each) for each in truth]
        scores = {row: iou(found[row], each) for row, each in enumerate(truth) if each.any()}
        keyframes = keyframes_of(len(truth), models.keyframes)
        keyed += [score for row, score in scores.items() if row in keyframes]
        carried += [score for row, score in scores.items() if row not in keyframes]
        worst.append(np.median(list(scores.values())))
    print(
        f"{name:32} median IoU {np.median(keyed):.2f} on keyframes "
        f"and {np.median(carried):.2f} on carried frames, "
        f"{np.mean(np.array(carried) < 0.5):.0%} of those under 0.5; "
        f"{np.sum(np.array(worst) < 0.5)} of {len(demos)} demos under 0.5; "
        f"{(time.process_time() - start_s) / len(demos):.1f} CPU-seconds a demo",
        flush=True,
    )


if __name__ == "__main__":
    folder, (seed, count) = Path(sys.argv[1]), map(int, sys.argv[2:] or (0, 5))
    demos = list(record(folder, seed, count))
    truths = [list(true_masks(demo)) for demo in demos]
    measure("grasp point, 4 keyframes", demos, truths, Models.find(), folder / "masks")
    measure("grasp point, 1 keyframe", demos, truths, Models.find(keyframes=1), folder / "masks")
    measure("text, 1 keyframe", demos, truths, Models.find(keyframes=1, detector=DETECTOR), folder / "masks")
