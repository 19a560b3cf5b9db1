"""What a reproduction consists of, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from robot_stack.core.extras import Extra
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.drivers.mujoco.spec import SimCameraSpec
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.train_config import BaseTrainConfig
from robot_stack.robot.config.rig import RigSpec

Augmentation = Literal["second_view", "depth", "plane", "object_swap", "distractor"]
"""An augmentation method, as it is named in an augmented episode's derivation."""


@dataclass(frozen=True)
class Environment:
    """A scene layout and its cameras. Each seed gets one study of it, which its conditions share."""

    name: str
    spec: Mapping[str, Any]
    """The content of study.yaml, without the seed."""
    cameras: Mapping[str, SimCameraSpec]
    all_cameras: frozenset[Slot] = frozenset()
    """The demos that are recorded from the viewpoint of every base cell, and with depth.

    Other episodes record only the camera that their tags name.
    """
    bridge: Mapping[Cell, int] = field(default_factory=dict)
    """Demos of an object that the study does not list, which is on the table only when it is the target."""

    def rig(self, camera: str | None) -> RigSpec:
        """Returns the simulated rig with only `camera` or, for None, the rig for `all_cameras`."""
        views = (cell["factors"]["viewpoint"] for cell in self.spec["cells"])
        full = {name: self.cameras[name].model_copy(update={"depth": True}) for name in views}
        cameras = {camera: self.cameras[camera]} if camera else full
        return SIM_RIG.model_copy(update={"cameras": cameras})


@dataclass(frozen=True)
class Condition:
    """One policy to train and evaluate: its demos, their augmentations and its training config."""

    name: str
    environment: Environment
    train_config: BaseTrainConfig
    demos: Sequence[Slot]
    augmentations: tuple[Augmentation, ...] = ()

    @property
    def extras(self) -> tuple[Extra, ...]:
        segmentation: tuple[Extra, ...] = ("features",) if "object_swap" in self.augmentations else ()
        return *self.train_config.extras, *segmentation


@dataclass(frozen=True)
class PanelEntry:
    """A condition's row in a table."""

    label: str
    condition: Condition
    x: float | None = None
    """The entry's value on the plot's x axis."""
    paper: Mapping[str, float] = field(default_factory=dict)
    """The paper's results for this condition, by metric."""
    remark: str = ""
    """Shown under `x`."""
    family: str = ""
    """The family of policies, if the panel compares several. A family's first entry is its baseline."""


@dataclass(frozen=True)
class Panel:
    """One table of the report, and its plot."""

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
    """Whether results are grouped by the trials' grade, which counts the changed nuisance values."""
    is_probed: bool = False
    """Whether each policy is also probed, so that the probe's figure stands beside its trials."""
    check_installed: Callable[[], None] = lambda: None
    """Raises if it needs a package that no extra of ours holds."""

    @property
    def conditions(self) -> list[Condition]:
        each = (entry.condition for panel in self.panels for entry in panel.entries)
        return list({(one.environment.name, one.name): one for one in each}.values())
