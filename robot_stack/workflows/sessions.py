"""Collection, evaluation, replay and calibration through the nodes."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from robot_stack.analysis.audit.bridge_problem import bridge_automatically
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.recorder import check_room
from robot_stack.datasets.study import Study
from robot_stack.drivers.inputs.keyboard import single_keys
from robot_stack.drivers.rig_file import Rig
from robot_stack.robot.messages import BoardRequest
from robot_stack.runtime.launch.planning import (
    plan_calibration,
    plan_collection,
    plan_evaluation,
    plan_replay,
)
from robot_stack.runtime.launch.processes import graph_of
from robot_stack.runtime.launch.run import Console, Run
from robot_stack.runtime.launch.supervisor import supervise
from robot_stack.runtime.sessions.trial_schedule import remaining_trials


def collect(
    study: Study,
    rig: Rig,
    *,
    auto: bool,
    count: int | None = None,
    listener: Listener = ignore,
    console: Console | None = None,
) -> None:
    """Records until the plan is complete, or the study holds `count` demos."""
    run = plan_collection(study, rig, auto=auto, count=count)
    if (plan := study.plan()).done >= plan.goal(count):  # Otherwise the collector sees to it.
        with study.paths.lock("collect"):
            if news := bridge_automatically(study, rig.cameras):
                listener(Progress(0, 0, news, is_record=True))
        plan = study.plan()
    if plan.done < plan.goal(count):
        check_room(study)
        _launch(run, study, "collect", listener, console)


def evaluate(
    study: Study,
    rig: Rig,
    policies: Sequence[str],
    manifests: Sequence[str] = (),
    listener: Listener = ignore,
    console: Console | None = None,
) -> None:
    """Runs the trials that these policies have not had yet."""
    run = plan_evaluation(study, rig, policies, manifests)
    assert run.evaluation is not None
    if remaining_trials(study, [address.name for address in run.evaluation.policies]):
        _launch(run, study, "evaluate", listener, console)


def replay(episode: Path, rig: Rig, speed: float, listener: Listener = ignore) -> None:
    _launch_without_study(plan_replay(episode, rig, speed), listener)


def calibrate(rig: Rig, job: BoardRequest, listener: Listener = ignore) -> None:
    """Leaves its result in the rig's folder."""
    _launch_without_study(plan_calibration(rig, job), listener)


def _launch(run: Run, study: Study, activity: str, listener: Listener, console: Console | None) -> None:
    with study.paths.lock(activity):
        pass  # The session's node takes the lock. Trying it here spares a running session its logs.
    _supervise(run.model_copy(update={"console": console}), study.paths.node_logs / activity, listener)


def _launch_without_study(run: Run, listener: Listener) -> None:
    """The nodes' logs are kept only if the run fails."""
    log_dir = Path(tempfile.mkdtemp(prefix="robot-stack-"))
    with ExitStack() as cleaning:
        cleaning.callback(shutil.rmtree, log_dir, ignore_errors=True)
        try:
            _supervise(run, log_dir, listener)
        except RobotStackError:
            cleaning.pop_all()
            raise


def _supervise(run: Run, log_dir: Path, listener: Listener) -> None:
    run = run.model_copy(update={"supervised": True})
    graph = graph_of(run)
    if run.hears_keys:
        listener(Progress(0, 0, graph.notice, needs_operator=True))
    with single_keys() if run.hears_keys else nullcontext():  # Here, as a node that is killed cannot undo it.
        supervise(graph, log_dir, listener)
