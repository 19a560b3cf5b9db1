"""How far a checkpoint's actions change when one of its images is black, on its study's demos."""

import subprocess
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)

# isort: split
from common import COMMAND, collect_in_process, create_tiny_study, parser_for

from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.robot.models import PIPER

STRIDE = 10


def tool_paths_mm(policy, observations, noise_seed):
    """π0 seeds its noise from its images, so without a fixed seed any other image would change the path."""
    with patch("robot_stack.policies.pi0.policy.zlib") as zlib:
        zlib.crc32.return_value = noise_seed
        return 1000 * np.array([PIPER.tool_path(policy.infer(each)) for each in observations])


def main():
    parser = parser_for(__doc__)
    parser.add_argument("study", type=Path, nargs="?", default=Path("study"))
    parser.add_argument("checkpoint", nargs="?", default="tiny")
    arguments = parser.parse_args()
    if arguments.tiny:
        collect_in_process(create_tiny_study(arguments.study))
        train = ("train", arguments.study, "--name", arguments.checkpoint, "--steps", "10")
        subprocess.run([*COMMAND, *train], check=True, timeout=600)
    study = Study.open(arguments.study)
    policy = load_policy(study.paths.checkpoint(arguments.checkpoint))
    manifest = policy.manifest
    seen = [
        observation
        for demo in study.store.demos()
        for observation, _ in aligned_steps(
            demo, manifest.rate_hz, manifest.image_size, manifest.resize, stride=STRIDE
        )
    ]
    cases = {"the same again": (seen, 0), "other noise": (seen, 1)}
    for slot in manifest.image_slots:
        blanked = [replace(each, images=each.images | {slot: 0 * each.images[slot]}) for each in seen]
        cases[f"{slot} is black"] = blanked, 0
    usual = tool_paths_mm(policy, seen, 0)
    print(f"The tool's mean shift over a chunk, in {len(seen)} observations:")
    for name, case in cases.items():
        shifts = np.linalg.norm(tool_paths_mm(policy, *case) - usual, axis=2).mean(axis=1)
        print(f"{name}: mean {shifts.mean():.1f} mm, least {shifts.min():.1f}, most {shifts.max():.1f}")


if __name__ == "__main__":
    main()
