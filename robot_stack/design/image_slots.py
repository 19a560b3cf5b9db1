"""A policy's images come in named slots, and the study says which camera fills each."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from robot_stack.design.names import Name, placeholders

MAIN_IMAGE = "main"
"""The slot that shows the scene. A study with a `camera_factor` and no `images` has only this one."""

MAX_IMAGE_SLOTS = 16

_SLOT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def factor_of(camera: str) -> str | None:
    """The factor that a slot's camera such as "{viewpoint}" stands for. None for a camera's own name."""
    return next((name for name in placeholders(camera) if camera == f"{{{name}}}"), None)


def is_wrist_name(name: str) -> bool:
    """Whether a camera's or a slot's name says that it is on the arm."""
    return any(word in name.lower() for word in ("wrist", "hand", "gripper"))


def slots_for_all(cameras: Iterable[str]) -> dict[str, str]:
    """A slot for every camera. One is `main`, by default the first, and the others keep their names."""
    main, *others = sorted(cameras, key=lambda name: name != MAIN_IMAGE)
    return {MAIN_IMAGE: main} | {name: name for name in others}


def _checked(slots: Mapping[str, str]) -> dict[str, str]:
    """Puts `main` first, as the first slot is the one that shows the scene."""
    for name in (name for name in slots if not _SLOT_NAME.fullmatch(name)):
        raise ValueError(f"{name!r:.80} cannot name an image; use a short name such as main or wrist_2.")
    for name, camera in slots.items():
        if (owner := next(each for each in slots if slots[each] == camera)) != name:
            raise ValueError(f"the images {owner} and {name} both show {camera}; keep one.")
    return dict(sorted(slots.items(), key=lambda slot: slot[0] != MAIN_IMAGE))


def _refuse_bare_braces(camera: object) -> object:
    """Without quotes, YAML reads {viewpoint} as a mapping."""
    if isinstance(camera, dict) and len(camera) == 1:
        raise ValueError(f'a factor\'s name needs quotes here; write "{{{next(iter(camera))}}}".')
    return camera


ImageSlots = Annotated[
    dict[str, Annotated[Name, BeforeValidator(_refuse_bare_braces)]],
    Field(max_length=MAX_IMAGE_SLOTS),
    AfterValidator(_checked),
]
"""Each slot's camera: its name, or "{factor}" if that factor's value names it."""
