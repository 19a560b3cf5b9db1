"""The table of the kinds of policy. To add one, implement `PolicyKind` in a module and add a line here."""

import pkgutil
from typing import TYPE_CHECKING

from robot_stack.core.errors import check_choice

if TYPE_CHECKING:
    from robot_stack.policies.protocol import PolicyKind

KINDS = {
    "small": "robot_stack.policies.small.kind:SmallKind",
    "keypose": "robot_stack.policies.keypose.kind:KeyposeKind",
    "pi0": "robot_stack.policies.pi0.kind:Pi0Kind",
    "pi05": "robot_stack.policies.pi0.kind:Pi05Kind",
    "lerobot": "robot_stack.policies.lerobot.kind:LeRobotKind",
}
"""By the name that `train --policy` takes and a manifest's `kind` holds. Each is imported on first use."""


def find_kind(name: str, origin: object) -> "PolicyKind":
    """`origin` is the flag or the file that gave the name, for the error message."""
    check_choice(origin, "kind", name, KINDS)
    kind: PolicyKind = pkgutil.resolve_name(KINDS[name])()
    return kind
