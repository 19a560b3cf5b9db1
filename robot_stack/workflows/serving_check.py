"""Runs an open-loop evaluation through the whole serving path: client, wire protocol, server and model."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from robot_stack.analysis.metrics.open_loop_eval import OpenLoopResult, demos_to_check, evaluate_open_loop
from robot_stack.analysis.report.open_loop_plot import open_loop_chart
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving
from robot_stack.runtime.sessions.trial_schedule import check_interface


@contextmanager
def connect_policy(
    source: str, manifest: Path | None = None, tokenizer: Path | None = None
) -> Iterator[RemotePolicy]:
    """Yields a client. `source` is a server's URL, or a checkpoint's folder, which is served meanwhile.

    No arm is waiting, so each reply may take as long as a warm-up.
    """
    with ExitStack() as stack:
        if "://" in source:
            url, given = source, read_manifest(manifest) if manifest else None
        else:
            url, given = stack.enter_context(serving(load_policy(Path(source), manifest, tokenizer))), None
        yield stack.enter_context(closing(RemotePolicy(url, given, timeout_s=WARM_UP_TIMEOUT_S)))


def check_serving(
    study: Study, source: str, manifest: Path | None, tokenizer: Path | None, listener: Listener
) -> tuple[OpenLoopResult, Path]:
    """Evaluates a policy on the study's demos, and gives the result and the path of its chart."""
    with connect_policy(source, manifest, tokenizer) as policy:
        demos = demos_to_check(policy.manifest, study.store.demos())
        slots = study.design.images or demos[0].info.image_slots
        if caution := check_interface(source, policy.manifest, slots):
            listener(Progress(0, 0, f"Caution: {caution}", needs_operator=True))
        result = evaluate_open_loop(policy, demos, listener)
    name = re.sub(r"\W+", "-", Path(source).absolute().name)[:64]
    plot = study.paths.reports / f"check-{name}.png"
    write_atomically(plot, open_loop_chart(result))
    return result, plot
