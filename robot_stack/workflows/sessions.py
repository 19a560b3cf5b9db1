"""Launches the ROS nodes of each kind of session, and waits for them."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from robot_stack.analysis.audit.bridge_problem import bridge_automatically
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.recorder import check_room
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.drivers.inputs.keyboard import single_keys
from robot_stack.drivers.rig_file import Rig
from robot_stack.robot.messages import BoardRequest
from robot_stack.runtime.launch.planning import (
    plan_arm_check,
    plan_calibration,
    plan_collection,
    plan_corrections,
    plan_evaluation,
    plan_replay,
)
from robot_stack.runtime.launch.processes import graph_of
from robot_stack.runtime.launch.run import Console, Run
from robot_stack.runtime.launch.supervisor import KeptConsole, supervise
from robot_stack.runtime.sessions.arm_check.report import ArmReport
from robot_stack.runtime.sessions.trial_schedule import remaining_trials


def collect(
    study: Study,
    rig: Rig,
    *,
    auto: bool,
    count: int | None = None,
    listener: Listener = ignore,
    console: Console | None = None,
    kept: KeptConsole | None = None,
) -> None:
    """Records until the plan is complete, or the study holds `count` demos."""
    run = plan_collection(study, rig, auto=auto, count=count)
    if (plan := study.plan()).done >= plan.goal(count):  # Otherwise the collector plans the bridge.
        with study.paths.lock("collect"):
            if message := bridge_automatically(study, rig.cameras):
                listener(Progress(0, 0, message, is_record=True))
        plan = study.plan()
    if plan.done < plan.goal(count):
        check_room(study)
        _launch(run, study, "collect", listener, console, kept)


def evaluate(
    study: Study,
    rig: Rig,
    policies: Sequence[str],
    manifests: Sequence[str] = (),
    listener: Listener = ignore,
    console: Console | None = None,
    kept: KeptConsole | None = None,
) -> None:
    """Runs the trials that these policies have not had yet."""
    run = plan_evaluation(study, rig, policies, manifests, listener)
    assert run.evaluation is not None
    if remaining_trials(study, [address.name for address in run.evaluation.policies]):
        _launch(run, study, "evaluate", listener, console, kept)


def correct(
    study: Study,
    rig: Rig,
    policy: str,
    manifests: Sequence[str] = (),
    *,
    rollouts: int,
    only: Sequence[Cell] = (),
    listener: Listener = ignore,
    console: Console | None = None,
    kept: KeptConsole | None = None,
) -> None:
    """Runs rollouts of a policy, and records as demos what the operator drives in them."""
    if rig.arm.is_simulated and console is None:
        raise InputError(
            "The simulated arm is driven from the console; leave out --no-console, and install the extra "
            "`console`."
        )
    run = plan_corrections(study, rig, policy, manifests, rollouts=rollouts, only=only, listener=listener)
    check_room(study)
    _launch(run, study, "collect", listener, console, kept)


def replay(episode: Path, rig: Rig, speed: float, listener: Listener = ignore) -> None:
    _launch_without_study(plan_replay(episode, rig, speed), listener)


def calibrate(rig: Rig, job: BoardRequest, listener: Listener = ignore) -> None:
    """Runs a calibration with the board and the arm, and saves the result in the rig's folder."""
    _launch_without_study(plan_calibration(rig, job), listener)


def check_arm(rig: Rig, report: Path, listener: Listener = ignore) -> None:
    """Runs the first-day check. The `report` is written however that ends, even if the arm never answers."""
    run = plan_arm_check(rig, report)
    ArmReport.begin(rig).save(report)
    messages: list[str] = []
    problem = None

    def listen(progress: Progress) -> None:
        messages.append(progress.message)
        listener(progress)

    try:
        _launch_without_study(run, listen)
    except RobotStackError as error:
        problem = str(error)
        raise
    finally:
        saved = ArmReport.read(report)
        ending = {"messages": tuple(filter(None, messages)), "problem": saved.problem or problem}
        saved.model_copy(update=ending).save(report)
        listener(Progress(0, 0, f"The results are in {report}. Attach it to any bug report.", True))


def _launch(
    run: Run,
    study: Study,
    activity: str,
    listener: Listener,
    console: Console | None,
    kept: KeptConsole | None,
) -> None:
    """With `kept`, the console of a run that has an operator is handed to it, and goes on running."""
    with study.paths.lock(activity):
        pass  # Fails early if a session is running, before its logs are overwritten.
    run = run.model_copy(update={"console": console})
    _supervise(run, study.paths.node_logs / activity, listener, None if run.is_automatic else kept)


def _launch_without_study(run: Run, listener: Listener) -> None:
    """Runs the nodes with a temporary log folder, which is kept only if the run fails."""
    log_dir = Path(tempfile.mkdtemp(prefix="robot-stack-"))
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, log_dir, ignore_errors=True)
        try:
            _supervise(run, log_dir, listener)
        except RobotStackError:
            cleanup.pop_all()
            raise


def _supervise(run: Run, log_dir: Path, listener: Listener, kept: KeptConsole | None = None) -> None:
    run = run.model_copy(update={"supervised": True})
    graph = graph_of(run)
    if run.hears_keys:
        listener(Progress(0, 0, graph.notice, needs_operator=True))
    with single_keys() if run.hears_keys else nullcontext():  # A killed node could not restore the tty.
        supervise(graph, log_dir, listener, kept)
