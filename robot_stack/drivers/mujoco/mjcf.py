"""Small helpers for writing MuJoCo's XML."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement

Colour = tuple[float, float, float]
Attribute = str | float | Iterable[float]


def add(parent: Element, tag: str, **attributes: Attribute) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def visual(parent: Element, shape: str, colour: Colour, **attributes: Attribute) -> None:
    """Adds a geom that is only drawn. It has no mass and no contacts."""
    add(parent, "geom", type=shape, rgba=(*colour, 1), contype=0, conaffinity=0, mass=0, **attributes)


def collider(parent: Element, shape: str, **attributes: Attribute) -> None:
    """Adds a geom that is only used for contacts. It is in group 3, which is never drawn."""
    add(parent, "geom", type=shape, group=3, **attributes)


def _text(value: Attribute) -> str:
    if isinstance(value, str):
        return value
    return " ".join(map(str, value)) if isinstance(value, Iterable) else str(value)
