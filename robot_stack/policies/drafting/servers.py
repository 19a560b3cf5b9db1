"""Drafts a manifest from a running server.

A stock openpi server says nothing about its keys, but it answers a request that lacks one with a KeyError.
So each key that it misses is added, until it gives actions.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Joints
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.manifest import IMAGE_KEY, PROMPT_KEY, STATE_KEY, Manifest, wire_key
from robot_stack.datasets.observations import Observation, blank_observation, observe
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.design.suite import trial_slots
from robot_stack.policies.drafting.draft import Draft
from robot_stack.policies.drafting.guesses import guess_rate, guess_slots, guess_units, study_slots
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S
from robot_stack.policies.serving.client import NoManifestError, RemotePolicy
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.models import PIPER

_DEMO_STEPS = 8
_MAX_CAMERAS = 8
_FIRST_CAMERA = "cam_high"
"""It is sent until the server names a camera. openpi's ALOHA config refuses one that it does not know."""
_WORDS = {STATE_KEY: "state|joint|qpos|proprio|gripper", PROMPT_KEY: "prompt|task|instruction|language"}


@dataclass
class _Keys:
    """What the server has asked for so far."""

    cameras: list[str] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)
    is_nested: bool = False
    """As in openpi's ALOHA config, whose images are in a map, with their channels first."""

    def add(self, key: str) -> bool:
        """Whether a request can supply this key."""
        if key == "images" and not self.is_nested:
            self.is_nested = True
            return True
        role = next((role for role, words in _WORDS.items() if re.search(words, key.lower())), None)
        if re.search("image|cam|rgb", key.lower()) or (self.is_nested and role is None):
            self.cameras.append(key)
            return self.cameras.count(key) == 1 and len(self.cameras) <= _MAX_CAMERAS
        return role is not None and role not in self.others and bool(self.others.setdefault(role, key))

    def draft(self, study: Study) -> Draft:
        draft = Draft({"image_size": pi0_transforms.IMAGE_SIZE, "resize": "openpi", "replan_steps": 1})
        guess_rate(draft, study, "The server does not give its rate")
        cameras = guess_slots(draft, self.cameras or [_FIRST_CAMERA], study_slots(study))
        keys = {wire_key(slot): ["images", key] if self.is_nested else key for slot, key in cameras.items()}
        draft.fields["keys"] = {ours: key for ours, key in (keys | self.others).items() if ours != key}
        draft.fields["conventions"] = {"image_layout": "chw" if self.is_nested else "hwc"}
        return draft


def draft_from_server(study: Study, url: str) -> Draft:
    try:
        with closing(RemotePolicy(url)) as policy:
            raise InputError(
                f"The server at {url} sends the manifest of {policy.manifest.id:.16} by itself; "
                f"give it to `evaluate` as --policy NAME={url}."
            )
    except NoManifestError:
        pass
    keys = _Keys()
    while True:
        draft = keys.draft(study)
        try:
            chunks = _ask(study, url, draft.manifest())
            break
        except RobotStackError as error:
            if not (missing := re.search(r"KeyError: '([^']+)'", str(error))):
                raise
            if not keys.add(missing[1]):
                raise InputError(
                    f"The server at {url} asks for {missing[1]!r}, and a request has only images, one state "
                    "and a prompt; change its input transform, or wrap it with `api.serve`."
                ) from None
    if not (keys.cameras or keys.is_nested):
        draft.fields["keys"] = keys.others
        draft.guess(
            "images", [IMAGE_KEY], "It asked for no image, so it gets the first, under the usual key."
        )
    layout = draft.fields["conventions"]
    guess_units(draft, np.concatenate(chunks), "its actions", zero_is_open=True)
    draft.fields["conventions"] |= layout
    draft.fields["replan_steps"] = pi0_transforms.replan_steps(study.design.rate_hz, len(chunks[0]))
    draft.guesses["image_size"] = "It is openpi's 224 pixels, padded as openpi does."
    draft.guesses["id"] = "It is random. Change it whenever the server gets other weights."
    return draft


def _ask(study: Study, url: str, manifest: Manifest) -> list[Joints]:
    with closing(RemotePolicy(url, manifest, timeout_s=WARM_UP_TIMEOUT_S)) as policy:
        return [policy.infer(observation) for observation in _observations(study, manifest)]


def _observations(study: Study, manifest: Manifest) -> Iterator[Observation]:
    """Steps from all through a demo, if there is one, so that the gripper both opens and closes."""
    yield blank_observation(manifest, PIPER.home, study.spec.instruction_for(trial_slots(study.spec)[0]))
    for demo in map(study.store.open_entry, study.store.originals()[:1]):
        if demo.info.joints == PIPER_JOINTS and set(manifest.image_slots) <= set(demo.info.image_slots):
            steps = align(demo, manifest.rate_hz, manifest.cameras_from(demo.info.image_slots))
            steps = steps.select(slice(None, None, max(1, len(steps) // _DEMO_STEPS)))
            for step in zip(steps.images(), steps.states, strict=True):
                yield observe(manifest, [step], demo.info.instruction)
