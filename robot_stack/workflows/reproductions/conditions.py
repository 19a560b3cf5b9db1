"""What a reproduction consists of, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from robot_stack.design.plan import Slot
from robot_stack.drivers.mujoco.spec import SimCameraSpec
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.robot.config.rig import RigSpec

Remedy = Literal["second_view", "depth", "plane", "object_swap", "distractor"]
"""A method of augmentation, as an episode's derivation names it."""


@dataclass(frozen=True)
class Setting:
    """A table and its cameras. It becomes one study for each seed, which its conditions share."""

    name: str
    spec: Mapping[str, Any]
    """study.yaml, less its seed."""
    cameras: Mapping[str, SimCameraSpec]
    in_full: frozenset[Slot] = frozenset()
    """The demos that have every camera's images and depth. Other episodes have the tagged camera's image."""

    def rig(self, camera: str | None) -> RigSpec:
        """With that camera alone, or else in full."""
        full = {name: each.model_copy(update={"depth": True}) for name, each in self.cameras.items()}
        cameras = {camera: self.cameras[camera]} if camera else full
        return SIM_RIG.model_copy(update={"cameras": cameras})


@dataclass(frozen=True)
class Condition:
    """One policy: the demos that it is trained on, and how. It runs its setting's trials."""

    name: str
    setting: Setting
    recipe: TrainConfig
    demos: Sequence[Slot]
    remedies: tuple[Remedy, ...] = ()


@dataclass(frozen=True)
class PanelEntry:
    """A condition's row in a table."""

    label: str
    condition: Condition
    x: float | None = None
    """Its place on a curve."""
    paper: Mapping[str, float] = field(default_factory=dict)
    """The paper's figures, by the name of their measure."""
    remark: str = ""
    """Shown under `x`."""


@dataclass(frozen=True)
class Panel:
    title: str
    entries: Sequence[PanelEntry]
    axis: str = ""
    """What `x` measures."""
    paper: str = ""
    """What the paper found, where it gives no figures."""


@dataclass(frozen=True)
class Reproduction:
    name: str
    panels: Sequence[Panel]
    is_graded: bool = False
    """Whether its trials are told apart by how they differ from training."""

    @property
    def conditions(self) -> list[Condition]:
        each = (entry.condition for panel in self.panels for entry in panel.entries)
        return list({(one.setting.name, one.name): one for one in each}.values())
