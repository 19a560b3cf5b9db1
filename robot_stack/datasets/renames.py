"""Gives stored values their present names. `renaming.py` decides whether a rename is allowed.

A name that was renamed stands for the new name wherever it is found, whenever it was stored. So a manifest
that arrives months later is read rightly, and applying the renames twice changes nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from robot_stack.datasets import log
from robot_stack.datasets.index import EpisodeSummary
from robot_stack.datasets.info import Derivation, EpisodeInfo
from robot_stack.datasets.manifest import Manifest, merge_cells
from robot_stack.design.names import fill_in
from robot_stack.design.scene import Scene
from robot_stack.robot.config.measured import position_of, view_name

_T = TypeVar("_T")
_BY_CAMERA = ("calibration", "wrist_calibration", "devices", "views")


@dataclass(frozen=True)
class Renames:
    """A study's renames, oldest first. Each method takes what was stored, and gives what it is now."""

    steps: tuple[log.Renamed, ...] = ()

    @classmethod
    def of(cls, events: Sequence[log.Event]) -> "Renames":
        undone = {event.of for event in events if isinstance(event, log.Undone) and not event.renames_back}
        renamed = {e.id: e for e in events if isinstance(e, log.Renamed) and e.id not in undone}
        steps = []
        for event in events:
            if isinstance(event, log.Renamed) and event.id in renamed:
                steps.append(event)
            elif isinstance(event, log.Undone) and (step := renamed.get(event.of)):
                steps.append(reverse(step))
        return cls(tuple(steps))

    def __bool__(self) -> bool:
        return bool(self.steps)

    @property
    def of_cameras(self) -> list[log.Renamed]:
        return [step for step in self.steps if step.names_camera]

    def value(self, factor: str, name: str) -> str:
        return _follow(name, (step for step in self.steps if step.factor == factor))

    def camera(self, name: str) -> str:
        return _follow(name, self.of_cameras)

    def position(self, camera: str, name: str) -> str:
        return _follow(name, (step for step in self.steps if camera in step.positions_of))

    def view(self, name: str) -> str:
        camera, position = name.partition("@")[0], position_of(name)
        return view_name(self.camera(camera), position and self.position(camera, position))

    def tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        return {factor: self.value(factor, name) for factor, name in tags.items()}

    def instruction(self, text: str, tags: Mapping[str, str]) -> str:
        """Only an instruction that one of the study's templates made from these tags follows them."""
        return self._reword(text, tags, self.tags(tags))

    def instruction_as_trained(self, text: str, cell: Mapping[str, str], manifest: Manifest) -> str:
        """The cell's instruction with the names in a policy's own manifest, since it learnt those words."""
        listed = {pair for each in manifest.cells for pair in each.factors.items()}
        former = {
            factor: name
            for factor, name in sorted(listed)
            if self.value(factor, name) == cell.get(factor) and (factor, cell[factor]) not in listed
        }
        return self._reword(text, cell, {**cell, **former})

    def first_names(self) -> dict[tuple[str, str], str]:
        """The name that each renamed value began with, by its factor and its present name."""
        first: dict[tuple[str, str], str] = {}
        for step in (step for step in self.steps if step.keeps_seed):
            first[step.factor, step.new] = first.pop((step.factor, step.old), step.old)
        return first

    def first_tags(self, tags: Mapping[str, str]) -> list[tuple[str, str]]:
        """A key for sorting and for seeds, which a rename does not change."""
        first = self.first_names()
        return sorted((factor, first.get((factor, name), name)) for factor, name in tags.items())

    def tagging(self, tagging: log.Tagging) -> log.Tagging:
        return log.Tagging.model_validate(self._labels(tagging)) if self else tagging

    def summary(self, summary: EpisodeSummary) -> EpisodeSummary:
        if not self:
            return summary
        return replace(
            summary,
            tags=self.tags(summary.tags),
            instruction=self.instruction(summary.instruction, summary.tags),
            camera=self.camera(summary.camera),
            images=self._slots(summary.images),
            cameras=tuple(map(self.camera, summary.cameras)),
            objects=tuple(sorted(map(self._object, summary.objects))),
            derivation=summary.derivation and self._derivation(summary.derivation),
        )

    def info(self, info: EpisodeInfo) -> EpisodeInfo:
        if not self:
            return info
        trial, found = info.trial, info.measurements
        changes = {
            **self._labels(info),
            **{key: self._by_camera(getattr(info, key)) for key in _BY_CAMERA},
            "images": self._slots(info.images),
            "wrist_cameras": tuple(map(self.camera, info.wrist_cameras)),
            "camera_positions": self._by_camera(
                {camera: self.position(camera, name) for camera, name in info.camera_positions.items()}
            ),
            "scene": info.scene and self._scene(info.scene),
            "derivation": info.derivation and self._derivation(info.derivation),
            "trial": trial and trial.model_copy(update={"decoy": trial.decoy and self._task(trial.decoy)}),
            "measurements": found and found.model_copy(update={"cameras": self._by_camera(found.cameras)}),
        }
        return info.model_copy(update=changes)

    def mark(self, mark: log.Marked) -> log.Marked:
        changes = {key: self._by_object(getattr(mark, key)) for key in ("pixels", "places_m")}
        return mark.model_copy(update={**changes, "camera": self.camera(mark.camera)})

    def manifest(self, manifest: Manifest) -> Manifest:
        if not self:
            return manifest
        cells = (each.model_copy(update={"factors": self.tags(each.factors)}) for each in manifest.cells)
        changes = {"cells": merge_cells(cells), "cameras": self._slots(manifest.cameras)}
        return manifest.model_copy(update=changes)

    def _labels(self, of: log.Tagging | EpisodeInfo) -> dict[str, object]:
        instruction = self.instruction(of.instruction, of.tags)
        return {"tags": self.tags(of.tags), "instruction": instruction, "camera": self.camera(of.camera)}

    def _reword(self, text: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
        templates = (each for step in self.steps for each in step.templates) if old != new else ()
        return next((fill_in(each, new) for each in templates if fill_in(each, old) == text), text)

    def _derivation(self, made: Derivation) -> Derivation:
        changes = {
            "source_tags": self.tags(made.source_tags),
            "source_instruction": self.instruction(made.source_instruction, made.source_tags),
            "objects": tuple(map(self._object, made.objects)),
        }
        return made.model_copy(update=changes)

    def _scene(self, scene: Scene) -> Scene:
        backgrounds = (step for step in self.steps if step.names_background)
        changes = {
            "target": self._object(scene.target),
            "objects": self._by_object(scene.objects),
            "empty_spots": self._by_object(scene.empty_spots),
            "background": scene.background and _follow(scene.background, backgrounds),
        }
        return scene.model_copy(update=changes)

    def _task(self, name: str) -> str:
        """A task's name is its values, joined by commas. A value may hold a comma too."""
        for step in (step for step in self.steps if step.task_part is not None):
            parts, old = name.split(", "), step.old.split(", ")
            start = step.task_part or 0
            if parts[start : start + len(old)] == old:
                name = ", ".join([*parts[:start], step.new, *parts[start + len(old) :]])
        return name

    def _object(self, name: str) -> str:
        return _follow(name, (step for step in self.steps if step.names_object))

    def _by_object(self, values: Mapping[str, _T]) -> dict[str, _T]:
        return {self._object(name): each for name, each in values.items()}

    def _by_camera(self, values: Mapping[str, _T]) -> dict[str, _T]:
        return {self.camera(name): each for name, each in values.items()}

    def _slots(self, slots: Mapping[str, str]) -> dict[str, str]:
        return {slot: self.camera(name) for slot, name in slots.items()}


def reverse(step: log.Renamed) -> log.Renamed:
    return step.model_copy(update={"old": step.new, "new": step.old})


def _follow(name: str, steps: Iterable[log.Renamed]) -> str:
    for step in steps:
        name = step.new if name == step.old else name
    return name
