"""Studies, policies and comparisons that several test files use."""

from pathlib import Path

import cv2
import h5py
import numpy as np
import yaml
from standard_arm import HOME

from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import LabelledCell, Manifest
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.image_slots import slots_for_all
from robot_stack.design.scene import Placement, Scene
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.messages import EpisodeRequest, Frame, JointSample
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession

ROOT = Path(__file__).resolve().parents[2]
FIXTURE = ROOT / "tests" / "fixtures" / "study-v1"
LAB = ROOT / "tests" / "fixtures" / "lab"


def edit(study, *, scene=None, **changes):
    path = study.root / "study.yaml"
    content = yaml.safe_load(path.read_text()) | changes
    if scene:
        content["scene"] |= scene
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return Study.open(study.root)


def replace_text(study, old, new):
    path = study.root / "study.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def small_study(root, template="viewpoint", count=2, **changes):
    study = Study.create(root, template)
    cells = [{"factors": dict(cell), "count": count} for cell in study.spec.base_cells]
    return edit(study, **{"cells": cells, "trials_per_cell": 1, "trial_limit_s": 2, **changes})


def _run_in_process(session, rig, rate_hz):
    from robot_stack.runtime.launch.in_process import run_in_process  # The quick tests do without MuJoCo.

    run_in_process(session, rig, rate_hz)


def collect_in_process(study, count=None, rig=SIM_RIG):
    session = CollectionSession(SessionContext(study, rig, "simulated"), auto=True, count=count)
    _run_in_process(session, rig, study.spec.rate_hz)


def evaluate_in_process(study, rig=SIM_RIG, **policies):
    _run_in_process(
        EvaluationSession.resume(SessionContext(study, rig, "simulated"), policies), rig, study.spec.rate_hz
    )


def add_still_demo(study, cell, instruction, colours):
    """Adds a demo of one instant, with a noisy image of the given colour from each camera."""
    number = len(study.store.kept())
    random, info = np.random.default_rng(number), EpisodeFile.open(min((FIXTURE / "episodes").iterdir())).info
    changes = {"id": f"{number:08d}", "tags": dict(cell), "index": number, "instruction": instruction}
    changes |= {"scene": None, "measurements": None}
    with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
        writer.add_state(JointSample(0, HOME), 0)
        writer.add_command(JointSample(0, HOME), 0)
        for camera, colour in colours.items():
            image = (random.integers(40, size=(24, 32, 3)) + colour).astype(np.uint8)
            writer.add_frame(camera, Frame(stamp_ns=0, number=0, jpeg=encode_jpeg(image)), 0)
        study.store.add_recording(
            writer, info.model_copy(update=changes).with_image_slots(slots_for_all(colours))
        )


def manifest_for(study=None, **changes):
    cells = (
        [LabelledCell(factors=dict(cell), label="seen") for cell in study.spec.base_cells] if study else []
    )
    return Manifest(
        **{"id": "made-up", "rate_hz": 10, "image_size": 32, "replan_steps": 4, "cells": cells} | changes
    )


class StillPolicy:
    def __init__(self, study=None, **changes):
        self.manifest = manifest_for(study, **changes)
        self.shown = []

    def reset(self):
        pass

    def infer(self, observation):
        self.shown.append(observation)
        return np.tile(HOME, (16, 1))


class SpotPolicy:
    """Picks and places, in one chunk, from the spot that `choose(instruction)` gives."""

    def __init__(self, study, choose):
        self.manifest = manifest_for(study, replan_steps=1000)
        self._choose, self._plate = choose, study.spec.scene.plate_m

    def reset(self):
        pass

    def infer(self, observation):
        from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator

        x, y = self._choose(observation.instruction)
        plate = Placement(x_m=self._plate[0], y_m=self._plate[1])
        request = EpisodeRequest().next(
            Scene(target="it", objects={"it": Placement(x_m=x, y_m=y)}, plate=plate), "teleop"
        )
        operator = ScriptedOperator()
        return np.array([operator.target(step * 10**8, request) for step in range(60)])


def obedient_and_contrary(study):
    first, second = study.spec.scene.spots_m[:2]
    word = study.spec.targets[0].replace("_", " ")
    return (
        SpotPolicy(study, lambda instruction: first if word in instruction else second),
        SpotPolicy(study, lambda instruction: second if word in instruction else first),
    )


def streams_of(folder):
    """Every dataset of every episode, byte for byte, with stamps counted from the episode's start."""
    episodes = []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            start = file["state/stamp_ns"][0]
            episodes.append(
                {name: _bytes(file[name], start) for name in names if isinstance(file[name], h5py.Dataset)}
            )
    assert episodes
    return episodes


def _bytes(dataset, start):
    if dataset.name.endswith("jpeg"):
        return [row.tobytes() for row in dataset]
    if dataset.name.endswith("number"):
        return (dataset[:] - dataset[0]).tobytes()
    return (dataset[:] - start if dataset.name.endswith("_ns") else dataset[:]).tobytes()


def write_video(path, frames, rate_hz):
    """Frame i is RGB (200, 2i, 30)."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate_hz, (64, 48))
    for index in range(frames):
        writer.write(np.full((48, 64, 3), (30, 2 * index, 200), np.uint8))
    writer.release()
    return path


def write_rig(path, /, **left):
    """A rig file with the given left camera and a small simulated camera on the right."""
    right = {"driver": "sim", "position_m": [0.6, -0.4, 0.4], "width": 64, "height": 48}
    path.write_text(yaml.safe_dump({"arm": {"driver": "sim"}, "cameras": {"left": left, "right": right}}))
    return path


def write_piper_rig(path, *, arm=None, camera=None, emulation=None, **rest):
    """A rig file with two small RealSense cameras, emulated unless `emulation` is False.

    Its timeouts are long, so that a busy machine does not trip the guard.
    """
    places = {"left": [0.62, 0.42, 0.42], "right": [0.62, -0.42, 0.42]}
    patient = {"command_timeout_s": 1, "feedback_timeout_s": 1, "camera_timeout_s": 2}
    small = {
        "driver": "realsense",
        "width": 320,
        "height": 240,
        "rate_hz": 10,
        "mains_hz": 50,
        **(camera or {}),
    }
    content = {
        "arm": {"driver": "piper", "interface": "made_up0", **patient, **(arm or {})},
        "cameras": {name: small | {"serial": f"made-up-{name}"} for name in places},
        **rest,
    }
    if emulation is not False:
        cameras = {name: {"position_m": place} for name, place in places.items()}
        content = {
            "teleop": {"driver": "leader"},
            **content,
            "emulation": {"cameras": cameras, **(emulation or {})},
        }
    path.write_text(yaml.safe_dump(content))
    return path
