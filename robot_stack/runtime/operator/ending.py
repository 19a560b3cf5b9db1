"""How a run ended, in the words that both the terminal and the console show."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from robot_stack.core.errors import RobotStackError, StoppedError, describe
from robot_stack.datasets.paths import StudyPaths
from robot_stack.runtime.operator.status import Ending, NextStep, SessionStatus
from robot_stack.runtime.sessions.protocol import Session

_RESUME = "Run the same command again to go on."


def ending_of(status: SessionStatus, problem: str = "", *, is_interrupted: bool = False) -> Ending:
    """The ending of a run whose session has this last `status`. `problem` is the error that ended it."""
    state = "rollouts are done" if status.activity == "correct" else "are saved"
    ending = partial(
        Ending, count=f"{status.done} of {status.total} {state}", next_steps=tuple(_next_steps(status))
    )
    if status.stage == "done":
        return ending(kind="complete", text=problem)
    if problem:
        return ending(kind="failed", text=f"{problem} Once that is fixed, the same command resumes the run.")
    return ending(
        kind="stopped", text="The run was interrupted, and its terminal says why. " * is_interrupted + _RESUME
    )


def unexplained_ending(status: SessionStatus) -> Ending:
    """For a session that was killed. It gives no count, as an episode may have been saved since `status`."""
    text = f"The run ended unexpectedly, and its terminal says why. {_RESUME}"
    return Ending(
        kind="failed", count="Finished episodes are safe", text=text, next_steps=tuple(_next_steps(status))
    )


@contextmanager
def concluding(session: Session, show: Callable[[SessionStatus, Ending], None] | None) -> Iterator[None]:
    """Closes the session however its run ends, and then passes the ending to `show`.

    If the operator stopped the run, it raises a `StoppedError` that says how much is saved.
    """
    problem, is_interrupted = "", False
    try:
        with closing(session):
            yield
    except StoppedError:
        if session.status is None:
            raise
    except KeyboardInterrupt:  # By Ctrl-C, or by the launcher because another process has died.
        is_interrupted = True
        raise
    except (RobotStackError, OSError) as error:
        problem = describe(error)
        raise
    except Exception:
        problem = "The run ended with an error; look at its terminal."
        raise
    finally:
        if (status := session.status) and show:
            show(status, ending_of(status, problem, is_interrupted=is_interrupted))
    if status and (ending := ending_of(status)).kind == "stopped":
        raise StoppedError(f"Stopped; {ending.count}. {ending.text}")


def _next_steps(status: SessionStatus) -> Iterator[NextStep]:
    folder = shlex.quote(status.study)
    if status.activity == "evaluate":
        reports = StudyPaths(Path(status.study)).reports
        unblinds = ", which names the policies" * (status.stage != "done" and status.stopping is not None)
        yield NextStep(
            purpose=f"Write the report to {reports}{unblinds}", command=f"robot-stack report {folder}"
        )
    yield NextStep(purpose="Open the console again later", command=f"robot-stack console {folder}")
