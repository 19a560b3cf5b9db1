"""The nine targets, as simple shapes. Each fits one cell, and its front faces along x."""

from xml.etree.ElementTree import Element

from robot_stack.drivers.mujoco.mjcf import Colour, visual

_WHITE, _STEEL, _DARK = (0.93, 0.93, 0.92), (0.62, 0.64, 0.67), (0.08, 0.08, 0.09)
_WOOD, _PALE_WOOD, _LINEN = (0.42, 0.26, 0.14), (0.66, 0.47, 0.28), (0.95, 0.88, 0.66)
_Span = tuple[float, float]


def _box(body: Element, colour: Colour, x: _Span, y: _Span, z: _Span) -> None:
    spans = (x, y, z)
    visual(body, "box", colour, size=[(b - a) / 2 for a, b in spans], pos=[(a + b) / 2 for a, b in spans])


def _fridge(body: Element) -> None:
    _box(body, _DARK, (-0.42, 0.2), (-0.34, 0.34), (0, 1.69))
    for low, high in ((0.06, 1.1), (1.13, 1.7)):
        _box(body, _WHITE, (-0.43, 0.26), (-0.35, 0.35), (low, high))
        _box(body, _STEEL, (0.26, 0.31), (0.24, 0.28), (low + 0.15, high - 0.1))


def _stove(body: Element) -> None:
    _box(body, _STEEL, (-0.42, 0.25), (-0.36, 0.36), (0, 0.8))
    _box(body, _DARK, (0.25, 0.26), (-0.28, 0.28), (0.15, 0.55))
    _box(body, _WHITE, (0.26, 0.3), (-0.3, 0.3), (0.59, 0.62))
    for y in (-0.24, -0.08, 0.08, 0.24):
        visual(body, "cylinder", _DARK, size=0.03, fromto=(0.25, y, 0.72, 0.29, y, 0.72))
    for x, y in ((-0.25, -0.18), (-0.25, 0.18), (0.08, -0.18), (0.08, 0.18)):
        visual(body, "cylinder", _DARK, size=(0.11, 0.01), pos=(x, y, 0.81))
    _box(body, _STEEL, (-0.44, 0.05), (-0.36, 0.36), (1.45, 1.55))
    _box(body, _STEEL, (-0.44, -0.2), (-0.13, 0.13), (1.55, 2.4))


def _sink(body: Element) -> None:
    _box(body, _LINEN, (-0.44, 0.18), (-0.44, 0.44), (0, 0.74))
    _box(body, _DARK, (-0.45, 0.22), (-0.46, 0.46), (0.74, 0.79))
    _box(body, _DARK, (0.18, 0.185), (-0.006, 0.006), (0.05, 0.72))
    _box(body, _STEEL, (-0.28, 0.14), (-0.28, 0.28), (0.78, 0.8))
    visual(body, "capsule", _STEEL, size=0.02, fromto=(-0.34, 0, 0.8, -0.34, 0, 1.12))
    visual(body, "capsule", _STEEL, size=0.02, fromto=(-0.34, 0, 1.12, -0.1, 0, 1.06))
    for y in (-0.06, 0.06):
        _box(body, _STEEL, (0.18, 0.21), (y - 0.01, y + 0.01), (0.48, 0.64))


def _bed(body: Element) -> None:
    _box(body, _WOOD, (-0.46, 0.46), (-0.44, 0.44), (0.05, 0.25))
    _box(body, _WOOD, (-0.47, -0.41), (-0.45, 0.45), (0, 0.95))
    _box(body, _WHITE, (-0.41, 0.44), (-0.42, 0.42), (0.25, 0.44))
    _box(body, (0.55, 0.42, 0.62), (-0.1, 0.46), (-0.44, 0.44), (0.24, 0.47))
    for y in (-0.21, 0.21):
        visual(body, "ellipsoid", _WHITE, size=(0.13, 0.19, 0.08), pos=(-0.27, y, 0.5))


def _dresser(body: Element) -> None:
    _box(body, _WOOD, (-0.44, 0.08), (-0.42, 0.42), (0, 1.06))
    for low in (0.08, 0.32, 0.56, 0.8):
        _box(body, _PALE_WOOD, (0.08, 0.1), (-0.38, 0.38), (low, low + 0.21))
        for y in (-0.2, 0.2):
            visual(body, "sphere", _DARK, size=0.025, pos=(0.12, y, low + 0.1))


def _lamp(body: Element) -> None:
    visual(body, "cylinder", _DARK, size=(0.18, 0.02), pos=(0, 0, 0.02))
    visual(body, "cylinder", _DARK, size=0.02, fromto=(0, 0, 0, 0, 0, 1.1))
    for tier in range(6):
        shade = {"size": (0.27 - 0.02 * tier, 0.03), "pos": (0, 0, 1.05 + 0.06 * tier)}
        visual(body, "cylinder", (1.0, 0.9, 0.45), **shade)


def _sofa(body: Element) -> None:
    cloth = (0.8, 0.55, 0.2)
    _box(body, (0.62, 0.4, 0.13), (-0.44, 0.28), (-0.46, 0.46), (0.06, 0.3))
    _box(body, (0.62, 0.4, 0.13), (-0.45, -0.3), (-0.46, 0.46), (0.3, 0.78))
    for y in ((-0.47, -0.35), (0.35, 0.47)):
        _box(body, cloth, (-0.44, 0.3), y, (0.06, 0.58))
    for y in ((-0.34, -0.01), (0.01, 0.34)):
        _box(body, cloth, (-0.3, 0.3), y, (0.3, 0.42))
        _box(body, _LINEN, (-0.3, -0.18), y, (0.43, 0.84))


def _television(body: Element) -> None:
    _box(body, _PALE_WOOD, (-0.4, 0.1), (-0.42, 0.42), (0, 0.45))
    _box(body, _DARK, (-0.2, -0.1), (-0.06, 0.06), (0.45, 0.6))
    _box(body, _DARK, (-0.18, -0.12), (-0.46, 0.46), (0.56, 1.14))
    _box(body, (0.2, 0.24, 0.28), (-0.12, -0.115), (-0.42, 0.42), (0.6, 1.1))


def _plant(body: Element) -> None:
    visual(body, "cylinder", _WHITE, size=(0.18, 0.18), pos=(0, 0, 0.18))
    visual(body, "cylinder", _WOOD, size=0.02, fromto=(0, 0, 0.3, 0, 0, 1.0))
    leaves = (
        (0.3, 0, 0.8),
        (-0.1, 0.3, 0.9),
        (-0.1, -0.3, 0.85),
        (0.15, 0.2, 1.2),
        (0.1, -0.22, 1.25),
        (-0.15, 0, 1.35),
    )
    for x, y, z in leaves:
        visual(body, "ellipsoid", (0.13, 0.4, 0.12), size=0.07, fromto=(0, 0, z - 0.4, x, y, z))


BUILDERS = (_fridge, _stove, _sink, _bed, _dresser, _lamp, _sofa, _television, _plant)
"""In the order of `TARGETS`."""
