"""Gives each of an imported episode's cameras an image slot."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence

from robot_stack.core.errors import check_choice
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.design.image_slots import MAIN_IMAGE, MAX_IMAGE_SLOTS, is_wrist_name

_OVERVIEWS = ("high", "agentview", "top", "front")
_LONGEST_NAME = 36


def for_all_cameras(
    demo: ImportedDemo, named: str | None, options: ImportOptions, notes: list[str]
) -> dict[str, str]:
    """One camera is `main`, and the others keep their names. `named` is the one that the study asks for."""
    if not demo.cameras:
        return {}
    if demo.recording.exported and options.camera is None and named is None:
        exported = demo.recording.exported.image_slots
        if set(exported.values()) == demo.cameras.keys():
            return exported
    main = _main_camera(demo, named, options, notes)
    slots = {MAIN_IMAGE: main}
    for camera in (each for each in demo.cameras if each != main):
        numbered = (f"{plain_name(camera)}_{number}" for number in itertools.count(2))
        slots[next(each for each in itertools.chain([plain_name(camera)], numbered) if each not in slots)] = (
            camera
        )
    return dict(itertools.islice(slots.items(), MAX_IMAGE_SLOTS))


def fitted(demo: ImportedDemo, wanted: Mapping[str, str], notes: list[str]) -> dict[str, str]:
    """The demo's camera for each of the study's slots: the one that is named there, or else its own."""
    own = demo.image_slots
    if not (own and wanted):
        return dict(own)
    first, *others = wanted
    slots = {first: next(iter(own.values()))}
    for slot in others:
        camera = wanted[slot] if wanted[slot] in demo.cameras else own.get(slot)
        if camera is not None and camera not in slots.values():
            slots[slot] = camera
    empty = [slot for slot in wanted if slot not in slots]
    spare = [camera for camera in demo.cameras if camera not in slots.values()]
    if len(empty) == len(spare) == 1:
        notes.append(f"Assumed that the camera {spare[0]} fills the study's image {empty[0]}.")
        slots[empty.pop()] = spare.pop()
    if empty:
        notes.append(
            f"Some episodes have no camera for the study's image {', '.join(empty)}; "
            "to train on them or export them, take that out of `images` in study.yaml."
        )
    if spare:
        notes.append(
            f"Stored, but not among a policy's images: {', '.join(spare)}. "
            "To change that, name the cameras under `images` in study.yaml."
        )
    return {slot: slots[slot] for slot in wanted if slot in slots}


def shared_by(demos: Sequence[ImportedDemo], camera_factor: str | None) -> dict[str, str]:
    """The `images` of a new study: the slots that all its episodes have, unless they have no images."""
    filmed = [demo for demo in demos if demo.image_slots]
    images: dict[str, str] = {}
    for slot, camera in filmed[0].image_slots.items() if filmed else ():
        if all(demo.image_slots.get(slot) == demo.tags.get(camera_factor or "", "") for demo in filmed):
            images[slot] = f"{{{camera_factor}}}"
        elif all(slot in demo.image_slots for demo in filmed):
            images[slot] = slot if plain_name(camera) in images.values() else plain_name(camera)
    return images


def plain_name(camera: str) -> str:
    """The name in a form that a slot and a rig's camera can have: `laptop-cam` becomes `laptop_cam`."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", camera))
    return (name if name[:1].isalpha() else f"camera_{name}")[:_LONGEST_NAME].rstrip("_")


def overview(cameras: Collection[str]) -> str:
    """The camera that, by its name, most likely shows the whole scene."""
    if MAIN_IMAGE in cameras:
        return MAIN_IMAGE
    return min(cameras, key=lambda name: (is_wrist_name(name), not any(each in name for each in _OVERVIEWS)))


def _main_camera(demo: ImportedDemo, named: str | None, options: ImportOptions, notes: list[str]) -> str:
    cameras = demo.cameras
    if named is not None and named in cameras:
        if options.camera not in (None, named):
            notes.append("Where study.yaml's `images` or camera factor names a camera, --camera is not used.")
        return named
    if options.camera is not None:
        check_choice(f"--camera, in {demo.recording.location}", "camera", options.camera, cameras)
        return options.camera
    name = overview(cameras)
    if len(cameras) > 1 and name != MAIN_IMAGE:
        notes.append(
            f"Assumed that a policy sees the scene through {name}, of {', '.join(cameras)}; "
            "--camera gives another."
        )
    return name
