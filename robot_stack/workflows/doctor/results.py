"""What a check has found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from robot_stack.core.errors import RobotStackError


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """Unless all is well, it ends with the fix."""


def ok(check: str, message: str) -> CheckResult:
    return CheckResult(check, "ok", message)


def warning(check: str, message: str) -> CheckResult:
    return CheckResult(check, "warning", message)


def failed(check: str, message: str) -> CheckResult:
    return CheckResult(check, "failed", message)


def attempt(check: str, findings: Iterator[CheckResult]) -> Iterator[CheckResult]:
    """An error ends these findings as a failure, and hides no others."""
    try:
        yield from findings
    except (RobotStackError, OSError) as error:
        yield failed(check, str(error))
