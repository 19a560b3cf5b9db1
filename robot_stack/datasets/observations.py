"""Builds a policy's input on its own terms. Every caller of a policy goes through `observe`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.core.images import fit_image
from robot_stack.core.types import Image, Joints
from robot_stack.datasets.manifest import Manifest


@dataclass(frozen=True)
class Observation:
    """A policy's whole input. It holds no tag and no camera's name, which could give a factor away."""

    images: Mapping[str, Image]
    """By the name of their slot."""
    state: Joints
    instruction: str
    tail: Joints | None = None
    """For real-time chunking: the actions of the running chunk that have not been executed yet."""
    delay_steps: int = 0
    """How many steps of `tail` will have been executed by the time that the reply arrives."""
    history: tuple["Observation", ...] = ()
    """The observations of the steps before this one, oldest first, if the manifest asks for them."""


def observe(
    manifest: Manifest, steps: Sequence[tuple[Mapping[str, Image], Joints]], instruction: str
) -> Observation:
    """Converts RGB images and states in radians and metres to the manifest's sizes, colours and units.

    `steps` holds the images and the state of each recent step, oldest first. If there are fewer than the
    policy needs, the oldest is repeated.
    """
    channels = slice(None, None, -1 if manifest.conventions.colour == "bgr" else 1)

    def one(images: Mapping[str, Image], state: Joints) -> Observation:
        fitted = {
            slot: fit_image(image, manifest.image_shape(slot), manifest.resize)[..., channels]
            for slot, image in images.items()
        }
        return Observation(fitted, manifest.conventions.to_policy(state), instruction)

    known = [one(*step) for step in steps[-manifest.history :]]
    *history, now = known[:1] * (manifest.history - len(known)) + known
    return replace(now, history=tuple(history))


def blank_observation(manifest: Manifest, state: Joints, instruction: str) -> Observation:
    """Black images in all of a policy's slots, for warming it up or timing it."""
    images = {slot: np.zeros((*manifest.image_shape(slot), 3), np.uint8) for slot in manifest.image_slots}
    return observe(manifest, [(images, state)], instruction)
