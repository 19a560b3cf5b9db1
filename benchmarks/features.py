"""The feature audit on the simulator with the default encoders, and its memory on 50,000 vectors.

    python benchmarks/features.py sim DIR     # keeps its studies and their features in DIR
    python benchmarks/features.py memory
    python benchmarks/features.py alarms

The audit is given no tags. They only score what it found.
"""

import json
import resource
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from common import collect_in_process, create_tiny_study, parser_for, write_tiny_encoders

from robot_stack.analysis.audit.features import audit_features
from robot_stack.analysis.audit.features.analysis import analyse
from robot_stack.analysis.audit.features.clustering import cluster
from robot_stack.analysis.audit.features.frames import concatenate_features
from robot_stack.analysis.audit.features.labels import DemoLabels, tasks_of
from robot_stack.analysis.report.features import feature_section
from robot_stack.core.progress import ignore
from robot_stack.datasets.study import Study
from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import Column
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.vectors import Vectoriser, digest

OBJECTS, CAMERAS = ("tissue_bag", "snack_bag"), ("left", "right")
WIDTHS = (384, 768)


def confounded(root):
    return collect_in_process(Study.create(root))


def bridged(root, cameras=CAMERAS):
    study = Study.open(shutil.copytree(root.with_name("confounded"), root))
    study.accept_bridge({study.spec.cell({"object": "sponge", "viewpoint": each}): 20 for each in cameras})
    return collect_in_process(study)


def with_cameras(root, cameras):
    path = Study.create(root).root / "study.yaml"
    cells = [
        {"factors": {"object": name, "viewpoint": camera}, "count": 20 // len(cameras)}
        for name in OBJECTS
        for camera in cameras
    ]
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"cells": cells, "held_out": []}))
    return collect_in_process(Study.open(root))


def sim(folder, tiny):
    import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)

    makers = {
        "confounded": confounded,
        "bridged": bridged,
        "one-sided": lambda root: bridged(root, CAMERAS[:1]),
        "crossed": lambda root: with_cameras(root, CAMERAS),
        "one-camera": lambda root: with_cameras(root, CAMERAS[:1]),
        "object-background": lambda root: collect_in_process(Study.create(root, "object-background")),
    }
    encoders = {}
    if tiny:
        makers = {"tiny": lambda root: collect_in_process(create_tiny_study(root, count=3))}
        dino, clip = write_tiny_encoders(folder / "encoders")
        encoders = {"image_encoders": [dino], "text_encoder": clip}
    for name, make in makers.items():
        root = folder / name
        study = Study.open(root) if root.exists() else make(root)
        audit = audit_features(study.store, None, listener=ignore, **encoders)
        cameras = {entry.name: entry.camera for entry in study.store.kept()}
        fragments = enumerate(audit.splits[0].fragments)
        pairs = [(str(part), cameras[episode]) for part, each in fragments for episode in each.episodes]
        nmi = ContingencyTable.of(*(Column.of(labels).codes for labels in zip(*pairs, strict=True))).nmi()
        print(f"{name}: alarm {audit.alarm}; NMI of fragments and cameras {nmi:.3f}")
        print("", audit.frames.headline, *audit.findings, sep="\n    ", flush=True)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def memory(count=50_000, scenes=54, tasks=1080):
    """Each of 27 sub-datasets has two scenes, and each scene its own 20 instructions."""
    random = np.random.default_rng(0)
    task = random.integers(tasks, size=count)
    scene = task % scenes
    keys = [digest(b"%d" % row) for row in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        vectoriser = Vectoriser(Path(folder), ignore)
        encoders = [Encoder("", Path(), str(width)) for width in WIDTHS]
        for encoder, width in zip(encoders, WIDTHS, strict=True):
            cache = vectoriser.cache(encoder, "frames")
            centres = random.normal(size=(scenes, width))
            for rows in np.array_split(np.arange(count), count // 16):
                vectors = unit(centres[scene[rows]] + 0.3 * random.normal(size=(len(rows), width)))
                cache.add([keys[row] for row in rows], vectors.astype(np.float32))

        start_s = time.monotonic()
        frames = concatenate_features([vectoriser.vectors(keys, None, each, "frames") for each in encoders])
    demos = DemoLabels(keys, tasks_of(f"task {each}" for each in task), Column.of(map(str, scene // 2)))
    texts = unit(random.normal(size=(tasks, 768))).astype(np.float32)[task]
    audit = analyse(demos, "given", texts, frames, np.arange(count))
    thumbnails = {
        name: random.integers(256, size=(120, 160, 3), dtype=np.uint8) for name in audit.needing_thumbnails
    }
    feature_section(replace(audit, thumbnails=thumbnails))
    json.dumps(audit.as_json(), allow_nan=False)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{frames.shape}: {peak_mb:.0f} MB at most, {time.monotonic() - start_s:.0f} s")
    print(f"{len(audit.splits[0].fragments)} of {scenes} scenes; {len(audit.splits) - 1} sub-datasets split")


def alarms(seeds=200):
    """How often one blob is split into fragments. A blob of few dimensions has the widest gaps."""
    for dimensions in (1, 2, 5, 50):
        for count in (10, 20, 40, 200):
            cut = 0
            for seed in range(1000, 1000 + seeds):
                blob = np.random.default_rng(seed).normal(size=(count, dimensions)) * 0.4 / dimensions**0.5
                cut += cluster(unit(np.c_[np.ones(count), blob]).astype(np.float32)).any()
            print(f"{dimensions:2} dimensions, {count:3} demos: cut in {cut} of {seeds} seeds")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("part", nargs="?", choices=("memory", "alarms", "sim"), help="by default, all three")
    parser.add_argument("folder", nargs="?", type=Path, default="features", metavar="DIR")
    arguments = parser.parse_args()
    tiny = arguments.tiny
    parts = {
        "memory": lambda: memory(count=64, scenes=4, tasks=8) if tiny else memory(),
        "alarms": lambda: alarms(seeds=1) if tiny else alarms(),
        "sim": lambda: sim(arguments.folder, tiny),
    }
    for name in [arguments.part] if arguments.part else parts:
        parts[name]()


if __name__ == "__main__":
    main()
