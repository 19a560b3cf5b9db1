"""What a check has found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from robot_stack.core.errors import RobotStackError


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """Unless all is well, it ends with the fix."""


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str) -> Finding:
    return Finding(check, "warning", message)


def failed(check: str, message: str) -> Finding:
    return Finding(check, "failed", message)


def attempt(check: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """An error ends these findings as a failure, and hides no others."""
    try:
        yield from findings
    except (RobotStackError, OSError) as error:
        yield failed(check, str(error))
