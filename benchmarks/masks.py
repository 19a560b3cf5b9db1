"""How well the object swap's masks agree with the simulator's true ones.

It records demos in each cell of both templates, and keeps them and their masks in a folder.
"""

import time
from contextlib import closing, nullcontext
from pathlib import Path

import cv2
import numpy as np
import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)

# isort: split
from common import collect_in_process, create_tiny_study, parser_for

from robot_stack.datasets.study import SCENE_TEMPLATES, Study
from robot_stack.design.names import words_of
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.robot.messages import Snapshot
from robot_stack.vision.augment.masking import MaskRequest, Models
from robot_stack.vision.augment.prompts import grasp_point_m, seen_at
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.segmentation.masks import iou
from robot_stack.vision.segmentation.tracking import ObjectNotFoundError, keyframes_of

DETECTOR = "google/owlvit-base-patch32"


class FloodFill(Models):
    """Stands in for SAM 2 at the tiny size, so that nothing is downloaded."""

    def segmenter(self):
        def segment(image, prompt):
            mask = np.zeros(np.add(image.shape[:2], 2), np.uint8)
            for u, v in prompt.points:
                seed, flags = (round(u), round(v)), cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE
                cv2.floodFill(image.copy(), mask, seed, 0, (40,) * 3, (40,) * 3, flags | 4)
            return [(1.0, mask[1:-1, 1:-1] > 0)]

        return nullcontext(segment)


def true_masks(demo):
    scene = demo.info.scene
    with closing(Renderer(demo.info.calibration[demo.info.camera])) as renderer:
        for joints, poses in zip(demo.states().values.tolist(), demo.objects().values.tolist(), strict=True):
            snapshot = Snapshot(
                joints=joints, objects=dict(zip(scene.objects, poses, strict=True)), scene=scene
            )
            yield renderer.mask_of(scene.target, snapshot)


def record(folder, seed, count):
    for template in SCENE_TEMPLATES:
        root = folder / f"{template}-{seed}"
        study = Study.open(root) if root.exists() else Study.create(root, template, seed)
        yield from collect_in_process(study, 2 * count).store.demos()


def measure(name, demos, truths, models, folder):
    keyed, carried, worst, start_s = [], [], [], time.process_time()
    for demo, truth in zip(demos, truths, strict=True):
        pixels = () if models.detector else (seen_at(demo, demo.info.camera, grasp_point_m(demo))[0],)
        try:
            found = MaskRequest(
                demo, demo.info.camera, pixels, words_of(demo.info.scene.target), models, folder
            ).masks()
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


def main():
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="masks")
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("demos", nargs="?", type=int, default=5, help="in each cell")
    arguments = parser.parse_args()
    if arguments.tiny:
        demos = collect_in_process(create_tiny_study(arguments.folder / "tiny"), 1).store.demos()
        methods = {"flood fill, 4 keyframes": FloodFill(Encoder("flood fill", Path(), "1"), 256, 4, None)}
    else:
        demos = list(record(arguments.folder, arguments.seed, arguments.demos))
        methods = {
            "grasp point, 4 keyframes": Models.find(),
            "grasp point, 1 keyframe": Models.find(keyframes=1),
            "text, 1 keyframe": Models.find(keyframes=1, detector=DETECTOR),
        }
    truths = [list(true_masks(demo)) for demo in demos]
    for name, models in methods.items():
        measure(name, demos, truths, models, arguments.folder / "masks")


if __name__ == "__main__":
    main()
