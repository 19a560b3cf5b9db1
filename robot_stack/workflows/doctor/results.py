"""The result of one check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from robot_stack.core.errors import RobotStackError


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """For a warning or a failure, the message ends with the fix."""


def ok(check: str, message: str) -> CheckResult:
    return CheckResult(check, "ok", message)


def warning(check: str, message: str) -> CheckResult:
    return CheckResult(check, "warning", message)


def failed(check: str, message: str) -> CheckResult:
    return CheckResult(check, "failed", message)


def catch_failure(check: str, results: Iterator[CheckResult]) -> Iterator[CheckResult]:
    """Yields `results`, and turns an error into a failed check so that later checks still run."""
    try:
        yield from results
    except (RobotStackError, OSError) as error:
        yield failed(check, str(error))
