"""Our execution beside openpi's `ActionChunkBroker`, at 30 Hz, and our wire beside the stock one.

It trains a tiny π0 in a folder, once, and serves it from another process with delay added. The "arm" goes
exactly where it is told, and the image stays the same. A seam is the largest joint's difference between the
old chunk and the new one, at the step where they change. The wires are compared if `openpi` imports.
"""

import multiprocessing
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import collect_in_process, parser_for
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from robot_stack.core.clock import HostClock, beats
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import blank_observation
from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.policies.execution import ChunkExecutor
from robot_stack.policies.loading import load_policy
from robot_stack.policies.serving import wire
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving

RATE_HZ = 30


@dataclass(frozen=True)
class Size:
    demos: int = 4
    training_steps: int = 300
    delays_s: tuple[float, ...] = (0, 0.1, 0.3)
    runs: int = 5
    run_s: float = 4
    round_trips: int = 3000


TINY = Size(demos=1, training_steps=2, delays_s=(0,), runs=1, run_s=2, round_trips=5)


def prepare(folder, size):
    if not (folder / "checkpoints" / "tiny").exists():
        from robot_stack.policies.pi0.train_config import Pi0TrainConfig
        from robot_stack.policies.pi0.training import train_pi0

        spec = Study.create(folder).root / "study.yaml"
        spec.write_text(spec.read_text().replace("rate_hz: 10", f"rate_hz: {RATE_HZ}"))
        study = collect_in_process(Study.open(folder), size.demos)
        train_pi0(study, "tiny", Pi0TrainConfig.of("tiny", 0, size.training_steps))
    return Study.open(folder)


class Delayed:
    offers_rtc = True

    def __init__(self, checkpoint, delay):
        self._policy, self._delay = load_policy(checkpoint), delay
        self.manifest = self._policy.manifest

    def reset(self):
        pass

    def infer(self, observation):
        time.sleep(self._delay.value)
        return self._policy.infer(observation)


class Instant:
    manifest = Manifest(
        id="instant",
        rate_hz=RATE_HZ,
        image_size=224,
        images=("observation/image", "observation/wrist_image"),
        replan_steps=15,
        cells=[],
    )

    def reset(self):
        pass

    def infer(self, observation):
        return (
            {"actions": np.zeros((50, 7), np.float32)} if isinstance(observation, dict) else np.zeros((50, 7))
        )


def serve(kind, port, *arguments):
    if kind == "stock":
        from openpi.serving.websocket_policy_server import WebsocketPolicyServer

        WebsocketPolicyServer(Instant(), "127.0.0.1", port).serve_forever()
    with serving(Delayed(*arguments) if arguments else Instant(), port=port):
        time.sleep(3600)


@contextmanager
def server(kind, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(kind, port, *arguments))
    process.start()
    try:
        RemotePolicy(
            f"ws://127.0.0.1:{port}", None if kind == "ours" else Instant.manifest, patience_s=90
        ).close()
        yield port
    finally:
        process.kill()


class Recorder:
    """Keeps each chunk."""

    def __init__(self, policy, rtc):
        self._policy, self.manifest, self.offers_rtc, self.chunks = policy, policy.manifest, rtc, []

    def reset(self):
        pass

    def infer(self, observation):
        self.chunks.append(self._policy.infer(observation))
        return self.chunks[-1]


def ours(port, observation, run_s, *, rtc):
    """Gives the ticks that had no action after the first one that had, and the seams."""
    with closing(RemotePolicy(f"ws://127.0.0.1:{port}")) as client, ThreadPoolExecutor(1) as worker:
        policy, state = Recorder(client, rtc), observation.state
        executor, asked_ns, ticks_ns = ChunkExecutor(policy, 0, worker), [], []
        for now_ns in beats(HostClock(0), RATE_HZ):
            shown = replace(observation, state=state)
            target = executor.action(
                now_ns, lambda now_ns=now_ns, shown=shown: asked_ns.append(now_ns) or shown
            )
            if target is not None:
                state = target
                ticks_ns.append(now_ns)
            if ticks_ns and now_ns - ticks_ns[0] > run_s * 1e9:
                break
    seams = []
    asked_ns[0] += executor.delays_ns[0]  # The first chunk starts when it comes.
    for index, delay_ns in list(enumerate(executor.delays_ns))[1:]:
        steps = [
            round((asked_ns[index] + delay_ns - asked_ns[each]) * RATE_HZ / 1e9)
            for each in (index - 1, index)
        ]
        seams.append(np.abs(policy.chunks[index - 1][steps[0]] - policy.chunks[index][steps[1]])[:6].max())
    return missed(ticks_ns), seams


def broker(port, observation, run_s):
    policy = ActionChunkBroker(WebsocketClientPolicy("127.0.0.1", port), RATE_HZ // 2)
    state, ticks_ns = observation.state, []
    for _ in beats(HostClock(0), RATE_HZ):
        request = wire.observation_to_request(replace(observation, state=state), Instant.manifest)
        state = policy.infer(request)["actions"]
        ticks_ns.append(time.monotonic_ns())
        if ticks_ns[-1] - ticks_ns[0] > run_s * 1e9:
            break
    return missed(ticks_ns)


def missed(ticks_ns):
    return int((np.rint(np.diff(ticks_ns) * RATE_HZ / 1e9) - 1).clip(0).sum())


def compare_execution(study, size):
    observation, _ = next(aligned_steps(study.store.demos()[0], RATE_HZ, 64, "openpi"))
    delay = multiprocessing.get_context("spawn").Value("d")
    print(f"Ticks without an action, of {size.runs * size.run_s * RATE_HZ}, and the mean seam")
    with server("ours", study.paths.checkpoint("tiny"), delay) as port:
        for delay.value in size.delays_s:
            starts = [replace(observation, state=observation.state + 1e-4 * run) for run in range(size.runs)]
            (plain, plain_rad), (steered, steered_rad) = (
                (sum(counts), np.concatenate(seams).mean())
                for rtc in (False, True)
                for counts, seams in [
                    zip(*(ours(port, each, size.run_s, rtc=rtc) for each in starts), strict=True)
                ]
            )
            stock = sum(broker(port, each, size.run_s) for each in starts)
            print(
                f"+{1000 * delay.value:3.0f} ms: broker {stock}; "
                f"plain {plain}, {plain_rad:.4f} rad; real-time chunking {steered}, {steered_rad:.4f} rad; "
                f"seam ratio {steered_rad / plain_rad:.2f}",
                flush=True,
            )


def compare_wires(round_trips):
    observation = blank_observation(Instant.manifest, np.zeros(7), "put the cup on the plate")
    request, times_s = wire.observation_to_request(observation, Instant.manifest), ([], [])
    with server("ours") as our_port, server("stock") as stock_port:
        mine, stock = (
            RemotePolicy(f"ws://127.0.0.1:{our_port}"),
            WebsocketClientPolicy("127.0.0.1", stock_port),
        )
        for _ in range(round_trips):
            for call, samples in zip(
                (lambda: mine.infer(observation), lambda: stock.infer(request)), times_s, strict=True
            ):
                started = time.perf_counter()
                call()
                samples.append(time.perf_counter() - started)
        mine.close()
    ours_ms, stock_ms = (1000 * statistics.median(each) for each in times_s)
    print(f"Round trip: ours {ours_ms:.3f} ms, stock {stock_ms:.3f} ms; ratio {ours_ms / stock_ms:.2f}")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="execution", help="keeps the trained policy")
    arguments = parser.parse_args()
    size = TINY if arguments.tiny else Size()
    with suppress(ModuleNotFoundError):
        import openpi.serving.websocket_policy_server  # noqa: F401

        compare_wires(size.round_trips)
    compare_execution(prepare(arguments.folder, size), size)


if __name__ == "__main__":
    main()
