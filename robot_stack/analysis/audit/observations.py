"""Checks what a policy is given, its images and its instruction, for ways to tell a factor's value."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from robot_stack.core.grouping import group_by
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.design import significance
from robot_stack.design.association import ContingencyTable
from robot_stack.design.columns import Column
from robot_stack.design.names import placeholders
from robot_stack.design.spec import Design, StudySpec

_NOTABLE_NMI = 0.1
_MISSING = "no camera"


def observation_cautions(store: EpisodeStore, demos: Sequence[CatalogueEntry]) -> list[str]:
    """Sentences on each image slot or wording that gives a factor away. `demos` may be empty."""
    design = store.design
    return [
        *_revealing_slots(design, store.known_values()),
        *_uneven_slots(store, [each for each in demos if each.camera]),
        *_named_nuisances(design),
        *_tied_wordings(design, demos),
    ]


def unused_cameras(store: EpisodeStore, demos: Sequence[CatalogueEntry]) -> list[str]:
    """A sentence for each recorded camera that fills no image slot in any cell."""
    values = store.known_values()
    used = {camera for demo in demos for camera in store.image_slots(demo).values()}
    used |= {value for factor in store.design.slot_factors.values() for value in values[factor]}
    recorded = Counter(camera for demo in demos for camera in demo.recorded.cameras if camera not in used)
    return [
        f"The camera {camera} is recorded in {count} of the {len(demos)} demos, and no policy sees it. "
        "To use it, add it to `images` in study.yaml."
        for camera, count in recorded.items()
    ]


def _revealing_slots(design: Design, values: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """What `study.yaml` alone shows, whatever is recorded."""
    tasks = design.names("task")
    for slot, factor in design.slot_factors.items():
        if factor in tasks:
            yield (
                f"The task factor {factor} chooses the camera of the image {slot}, so that image gives the "
                "task away. Let a nuisance choose it, or name one camera."
            )
        for other, camera in design.images.items():
            if camera in values[factor] and len(values[factor]) > 1:
                yield (
                    f"The image {other} always shows the camera {camera}, which {slot} shows only when the "
                    f"{factor} is {camera}. Whether the two match gives the {factor} away, and a trial from "
                    f"another {factor} still shows that view. Remove {other} from `images`, or give it "
                    f"a camera that is no value of {factor}."
                )
    for camera, factor in design.camera_positions.items():
        if factor in tasks:
            yield (
                f"The task factor {factor} says where the camera {camera} stands, so its image gives the "
                "task away. Let a nuisance say it."
            )


def _uneven_slots(store: EpisodeStore, demos: Sequence[CatalogueEntry]) -> Iterator[str]:
    """Slots that some demos lack, or whose camera varies though no factor chooses it."""
    shown = list(map(store.recorded_slots, demos))
    for slot in dict.fromkeys(slot for demo in demos for slot in store.image_slots(demo)):
        cameras = [each.get(slot, _MISSING) for each in shown]
        if missing := cameras.count(_MISSING):
            column = Column.of(str(each == _MISSING) for each in cameras)
            is_recorded = all(
                slot in each for each, demo in zip(shown, demos, strict=True) if not demo.derivation
            )
            fix = "name those under `images` in study.yaml, or reject the demos that lack it"
            yield (
                f"The image {slot} is missing in {missing} of the {len(demos)} demos."
                f"{_gives_away(store.design, demos, column)} A policy trains only on images that all demos "
                f"have; {'run `augment` again, as only its episodes lack it' if is_recorded else fix}."
            )
        elif slot not in store.design.slot_factors and len((column := Column.of(cameras)).values) > 1:
            yield (
                f"The image {slot} comes from different cameras ({', '.join(column.values):.200}), and "
                f"no factor chooses them.{_gives_away(store.design, demos, column)} Name its camera under "
                "`images` in study.yaml, or add a nuisance for it."
            )


def _gives_away(design: Design, demos: Sequence[CatalogueEntry], column: Column) -> str:
    """A sentence that names the factors which go with `column`, if any do."""
    nmis = {name: _nmi(column, _tags(demos, name)) for name in design.factors}
    tied = [f"the {name} (NMI {nmi:.2f})" for name, nmi in nmis.items() if nmi >= _NOTABLE_NMI]
    return f" That goes with {' and '.join(tied)}." if tied else ""


def _named_nuisances(design: Design) -> Iterator[str]:
    if not isinstance(design, StudySpec):
        return
    texts = [
        text for cell in design.base_cells if (task := design.find_task(cell)) for text, _ in task.phrasings()
    ]
    for name in design.names("nuisance"):
        if text := next((each for each in texts if name in placeholders(each)), None):
            yield (
                f"The instruction “{text:.120}” names the nuisance {name}, so the wording gives it away. "
                f"Remove {{{name}}} from it, or give that factor `kind: task`."
            )


def _tied_wordings(design: Design, demos: Sequence[CatalogueEntry]) -> Iterator[str]:
    """Tests, within each task, whether its phrasings are spread evenly over each nuisance's values."""
    by_task = group_by(demos, lambda demo: tuple(demo.tags[name] for name in design.names("task")))
    worded = [(each, Column.of(demo.instruction for demo in each)) for each in by_task.values()]
    worded = [(each, wording) for each, wording in worded if 1 < len(wording.values) < len(wording)]
    tests, random = len(worded) * len(design.names("nuisance")), np.random.default_rng(0)
    for name in design.names("nuisance"):
        for of_task, wording in worded:
            values = _tags(of_task, name)
            if (nmi := _nmi(wording, values)) < _NOTABLE_NMI:
                continue
            if significance.p_value(wording.codes, values.codes, tests, random) * tests <= significance.LEVEL:
                yield (
                    f"Within one task, the wording goes with the {name} (NMI {nmi:.2f}): "
                    f"{_example(wording, name, values)}. A policy may follow those words only there. Use "
                    "each phrasing with every value; `robot-stack episodes retag --instruction` changes it."
                )
                break  # One example is enough for each nuisance.


def _example(wording: Column, name: str, values: Column) -> str:
    """The pair of a phrasing and a value that most exceeds its count under independence."""
    joint = ContingencyTable.of(wording.codes, values.codes)
    uses = joint.task_counts[joint.tasks]
    pair = np.argmax(joint.counts - uses * joint.nuisance_counts[joint.nuisances] / len(wording))
    text, value = wording.values[joint.tasks[pair]], values.values[joint.nuisances[pair]]
    return f"“{text:.120}” has {name}={value} in {joint.counts[pair]} of its {uses[pair]} demos"


def _tags(demos: Sequence[CatalogueEntry], factor: str) -> Column:
    return Column.of(demo.tags[factor] for demo in demos)


def _nmi(one: Column, other: Column) -> float:
    return ContingencyTable.of(one.codes, other.codes).nmi()
