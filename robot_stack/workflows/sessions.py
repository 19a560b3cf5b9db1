"""Collection and evaluation through the nodes."""

from collections.abc import Sequence

from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.data.study import Study
from robot_stack.evaluate.schedule import remaining_trials
from robot_stack.graph.planning import plan_collection, plan_evaluation
from robot_stack.graph.processes import graph_of
from robot_stack.graph.run import Run
from robot_stack.graph.supervisor import supervise
from robot_stack.robot.rig import RigSpec


def collect(
    study: Study, rig: RigSpec, *, auto: bool, count: int | None = None, listener: Listener = ignore
) -> None:
    """Records until the plan is complete, or the study holds `count` demos."""
    run = plan_collection(study, rig, auto=auto, count=count)
    plan = study.plan()
    if plan.done < plan.goal(count):
        _launch(run, study, "collect", listener)


def evaluate(
    study: Study,
    rig: RigSpec,
    policies: Sequence[str],
    manifests: Sequence[str] = (),
    listener: Listener = ignore,
) -> None:
    """Runs the trials that these policies have not had yet."""
    run = plan_evaluation(study, rig, policies, manifests)
    assert run.evaluation is not None
    if remaining_trials(study, [address.name for address in run.evaluation.policies]):
        _launch(run, study, "evaluate", listener)


def _launch(run: Run, study: Study, activity: str, listener: Listener) -> None:
    with study.exclusively(activity):
        pass  # The session's node takes the lock. Trying it here spares a running session its logs.
    graph = graph_of(run.model_copy(update={"supervised": True}))
    if run.collection and not run.collection.auto:
        listener(Progress(0, 0, graph.notice, needs_operator=True))
    supervise(graph, study.logs_dir / activity, listener)
