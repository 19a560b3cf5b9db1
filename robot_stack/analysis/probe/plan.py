"""Plans a probe: a few demos, moments before their grasps, and the swaps. All policies get the same plan."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from robot_stack.analysis.probe.swaps import ProbeInput, Swaps
from robot_stack.core.clock import to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.core.types import Image, Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation, observe
from robot_stack.datasets.renames import Renames
from robot_stack.datasets.steps import active_steps, align, common_slots
from robot_stack.design.spec import Design, StudySpec
from robot_stack.design.tasks.pick_and_place import PickAndPlace
from robot_stack.robot.grasp import grasp_row

APPROACH_SHARES = (0, 1 / 6, 1 / 3, 1 / 2)
"""The moments, as shares of the approach. Later, the joint state alone gives the target away."""
_MAX_REQUESTS = 200
"""The limit for each policy. A full-sized model on a CPU takes seconds for each request."""


@dataclass(frozen=True)
class Moment:
    demo: EpisodeFile
    state: Joints
    frame_stamp_ns: int
    approach_left_s: float

    def observation(self, inputs: ProbeInput, manifest: Manifest) -> Observation:
        cameras, states = manifest.cameras_from(inputs.cameras), self.demo.states()

        def step(age: int) -> tuple[dict[str, Image], Joints]:
            stamp_ns = self.frame_stamp_ns - to_ns(age / manifest.rate_hz)
            images = {slot: self._image(camera, stamp_ns) for slot, camera in cameras.items()}
            return images, states.values[np.abs(states.stamps_ns - stamp_ns).argmin()] if age else self.state

        return observe(manifest, list(map(step, reversed(range(manifest.history)))), inputs.instruction)

    def _image(self, camera: str, stamp_ns: int) -> Image:
        return self.demo.image(camera, int(np.abs(self.demo.frame_stamps_ns(camera) - stamp_ns).argmin()))


@dataclass(frozen=True)
class ProbeCase:
    demo: EpisodeFile
    moments: list[Moment]
    swaps: dict[str, ProbeInput]
    rephrased: ProbeInput | None
    """The same task in other words, if its cell has any."""


@dataclass(frozen=True)
class ProbePlan:
    design: Design
    factors: list[str]
    """Each of these is swapped in every case, so that their shifts can be compared."""
    cases: list[ProbeCase]
    not_swapped: dict[str, str]
    """The factors that cannot be swapped, each with the reason."""
    renames: Renames = field(default_factory=Renames)

    @property
    def requests(self) -> int:
        return sum(_requests_per_demo(self.factors, case.rephrased is not None) for case in self.cases)

    @property
    def image_slots(self) -> dict[str, str]:
        return self.design.images or self.cases[0].demo.info.image_slots

    @property
    def cautions(self) -> list[str]:
        cautions = ["This is a screening aid: only trials measure the shortcut degree."]
        cautions += [
            f"{name} was not swapped, as {reason}. A policy may depend on it, whatever its figure."
            for name, reason in self.not_swapped.items()
        ]
        if isinstance(self.design, PickAndPlace) and self.design.scene.objects != "all":
            cautions.append(
                "These demos show the target alone, so a swapped instruction names an object that is not "
                "there. A sound policy may ignore it, which raises its figure."
            )
        if isinstance(self.design, StudySpec) and not isinstance(self.design, PickAndPlace):
            cautions.append(
                "A swapped instruction may ask for a task that the demo's set-up does not allow. A sound "
                "policy may ignore it then."
            )
        nuisances, base_cells = self.design.names("nuisance"), self.design.base_cells
        if len({tuple(cell[name] for name in nuisances) for cell in base_cells}) < len(base_cells):
            cautions.append(
                "Some base cells differ only in their task, so a swapped instruction may be one that the "
                "policy has seen there. That lowers its figure."
            )
        return cautions


def plan_probe(store: EpisodeStore) -> ProbePlan:
    design, demos = store.design, _demos_to_probe(store)
    swaps = Swaps(design, demos)
    candidates = [(demo, swaps.of(demo)) for demo in _cells_in_turn(demos)]
    factors = max((list(options) for _, options in candidates), key=len)
    not_swapped = {name: swaps.why_not_swapped(name) for name in design.factors if name not in factors}
    if not factors:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in not_swapped.items())
        raise InputError(
            f"No factor can be swapped ({reasons}); add a second task's demos to the base cells."
        )
    complete = [(demo, options) for demo, options in candidates if list(options) == factors]
    limit = _MAX_REQUESTS // _requests_per_demo(factors, any(map(swaps.rephrasings, demos)))
    cases = list(itertools.islice(_cases(complete, swaps, design), limit))
    if not cases:
        raise InputError(
            f"No demo of {store.paths.root} moves for long enough before it grasps or ends, so there is no "
            "approach to probe; add whole demos, or check the --gripper-scale of their import."
        )
    return ProbePlan(design, factors, cases, not_swapped, store.log.renames())


def _demos_to_probe(store: EpisodeStore) -> list[EpisodeFile]:
    """The demos of the base cells, if there are any, because a swap in those leads to an OOD cell."""
    demos, base_cells = list(map(store.open_entry, store.whole_demos())), store.design.base_cells
    demos = [demo for demo in demos if store.design.cell(demo.info.tags) in base_cells] or demos
    if not demos:
        raise InputError(f"{store.paths.root} has no demos to probe with; run `robot-stack collect`.")
    for demo in demos:
        demo.check_piper("shown to a policy")
    common_slots(demos)
    return demos


def _cells_in_turn(demos: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """The first demo of each cell, then the second of each, and so on."""
    cells = group_by(demos, lambda demo: demo.info.cell)
    return [demo for turn in itertools.zip_longest(*cells.values()) for demo in turn if demo is not None]


def _cases(
    candidates: Sequence[tuple[EpisodeFile, dict[str, list[ProbeInput]]]], swaps: Swaps, design: Design
) -> Iterator[ProbeCase]:
    """Where a factor has several other values, a cell's demos cycle through them."""
    for demo, options in candidates:
        if moments := _moments_of(demo, design):
            chosen = {name: inputs[demo.info.index % len(inputs)] for name, inputs in options.items()}
            wordings = swaps.rephrasings(demo)
            rephrased = wordings[demo.info.index % len(wordings)] if wordings else None
            yield ProbeCase(demo, moments, chosen, rephrased)


def _moments_of(demo: EpisodeFile, design: Design) -> list[Moment]:
    """The approach runs from the first motion until the gripper first closes. With none, this gives [].

    A task other than pick-and-place may need no grasp. The first half of its motion is then the approach.
    """
    rate_hz, joints = design.rate_hz, demo.info.joints
    steps = align(demo, rate_hz)
    motion = active_steps(steps.states, steps.actions, rate_hz, joints)
    approach = range(motion.start, grasp_row(steps.actions[:, joints.grippers[0]]) or 0)
    if len(approach) < len(APPROACH_SHARES) and not isinstance(design, PickAndPlace):
        approach = motion[: len(motion) // 2]
    if len(approach) < len(APPROACH_SHARES):
        return []
    stamps_ns = demo.frame_stamps_ns(demo.info.camera)[next(iter(steps.frame_rows.values()))]
    rows = (approach[round(share * len(approach))] for share in APPROACH_SHARES)
    return [
        Moment(demo, steps.states[row], int(stamps_ns[row]), (approach.stop - row) / rate_hz) for row in rows
    ]


def _requests_per_demo(factors: Sequence[str], is_rephrased: bool) -> int:
    return len(APPROACH_SHARES) * (2 + len(factors) + is_rephrased)  # The recorded observation is sent twice.
