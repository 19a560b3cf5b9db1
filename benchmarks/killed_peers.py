"""What the CAN bus sees when the ROS node that commands the arm is killed or frozen.

The emulated rig is brought up. One peer after another reads the arm's topics and swings its base, and
gets SIGKILL or SIGSTOP at a random moment. A subscriber that dies can block its publishers inside DDS.
The gap is the time between two setpoints. The hold is the first setpoint that no longer changes.
If the arm's node stays blocked for good, that is counted, and the rig is brought up again.
Each killed peer leaves a small file of Fast DDS in /dev/shm.
"""

import itertools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import can
import numpy as np
import psutil
import rclpy
from common import CHECKOUT, COMMAND, checkout, emulating_environment, parser_for, write_emulated_rig
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from robot_stack.drivers.piper import ids

GAP_BUDGET_S, HOLD_BUDGET_S = 0.05, 0.2
FROZEN_S, SETTLE_S = 1.5, 0.4
TIMEOUT_S, PEER_TIMEOUT_S = 90, 12
SPEED_RAD_S = 0.5


@contextmanager
def brought_up(root, folder, tiny):
    """Starts the processes of bringup.launch.py. Gives the run's settings and environment."""
    rig = write_emulated_rig(folder, tiny, width=160, height=120)
    arguments = json.dumps({"rig": str(rig), "log_dir": str(folder)})
    ask = [*COMMAND, "_graph", "bringup", arguments]
    graph = json.loads(
        subprocess.check_output(ask, env=emulating_environment(root, folder), cwd=folder, timeout=TIMEOUT_S)
    )
    with (folder / "nodes.log").open("w") as log:
        options = {"env": graph["environment"], "cwd": folder, "stdout": log, "start_new_session": True}
        nodes = [psutil.Popen(each["command"], **options) for each in graph["processes"]]
    try:
        yield json.loads(graph["processes"][0]["command"][-1]), graph["environment"]
    finally:
        for node in nodes:
            node.terminate()
        for node in psutil.wait_procs(nodes, timeout=5)[1]:
            node.kill()
        time.sleep(0.5)  # The control loop ends after its node, and then its log is whole.


def swing(run, environment, tell):
    """The peer. It tells when it first asks the arm to follow, and when the arm is moving."""
    os.environ.update(environment)
    rclpy.init(args=["peer", "--ros-args", "--disable-external-lib-logs"])
    node = rclpy.create_node(
        f"peer_{os.getpid()}", namespace=run["namespace"], start_parameter_services=False
    )
    private, heard = f"_internal/{run['id']}", {}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(
        String, f"{private}/arm_status", lambda m: heard.update(json.loads(m.data)), latched
    )
    for topic in ("joint_states", "sent_commands"):
        node.create_subscription(
            JointState, f"arm/{topic}", lambda m, t=topic: heard.update({t: m.position}), 1
        )
    targets = node.create_publisher(JointState, "arm/commands/teleop", 1)
    commands = [node.create_publisher(String, f"{private}/{name}", 10) for name in ("arm_commands", "orders")]

    def command_until(done, **command):
        due_s = 0
        while not done():
            if command and time.monotonic() > due_s:
                due_s = time.monotonic() + 0.2
                for publisher in commands:  # The first release has the second name for this topic.
                    publisher.publish(String(data=json.dumps(command)))
            rclpy.spin_once(node, timeout_sec=0.02)

    def publish():
        elapsed_s = time.monotonic() - start_s
        message = JointState(position=[start[0] + direction * SPEED_RAD_S * elapsed_s, *start[1:]])
        stamp_ns = time.monotonic_ns() + run["host_clock_offset_ns"]
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        targets.publish(message)

    command_until(lambda: "phase" in heard and "joint_states" in heard and targets.get_subscription_count())
    command_until(lambda: heard["phase"] not in ("following", "engaging"), action="rest")
    command_until(lambda: not heard["fault"], action="clear")
    tell.send(time.time())
    command_until(lambda: heard["phase"] == "holding" and "sent_commands" in heard, action="enable")
    start, start_s = list(heard["sent_commands"]), time.monotonic()
    direction = -np.sign(start[0]) or 1
    node.create_timer(0.02, publish)
    command_until(lambda: abs(heard["sent_commands"][0] - start[0]) > 0.03, action="follow", source="teleop")
    tell.send(time.time())
    rclpy.spin(node)


def provoke(run, environment, number, rng, timeout_s):
    """Gives when this peer took the arm over, when it got the signal, and whether the arm was moving."""
    hear, tell = multiprocessing.Pipe(duplex=False)
    peer = multiprocessing.get_context("fork").Process(
        target=swing, args=(run, environment, tell), daemon=True
    )
    peer.start()
    told = [hear.recv() for _ in range(2) if hear.poll(timeout_s)]
    time.sleep(rng.uniform(0.05, 0.25))
    onset_s = time.time()
    os.kill(peer.pid, number)
    time.sleep(FROZEN_S if number == signal.SIGSTOP else SETTLE_S)
    peer.kill()
    peer.join(TIMEOUT_S)
    return (told[0] if told else onset_s), onset_s, len(told) == 2


def measure(root, signals, tiny):
    """Brings the rig up, and sends as many of the signals as it survives. Gives the gaps and the holds."""
    rng, rounds = random.Random(len(signals)), []
    with tempfile.TemporaryDirectory() as name:
        with brought_up(root, Path(name), tiny) as (run, environment):
            for number in signals:
                timeout_s = PEER_TIMEOUT_S if rounds else TIMEOUT_S
                took_over_s, onset_s, moved = provoke(run, environment, number, rng, timeout_s)
                if not moved:
                    break
                rounds.append((took_over_s, onset_s))
            end_s = time.time()
            ends_s = [*(each[0] for each in rounds[1:]), end_s if moved else took_over_s]
        if not rounds:
            sys.exit("No peer could move the arm.")
        frames = list(can.CanutilsLogReader(Path(name) / "bus.log"))
    frames = [each for each in frames if each.arbitration_id == ids.TARGETS[0] and each.timestamp < end_s]
    stamps_s = np.array([frame.timestamp for frame in frames])
    changes_s = stamps_s[1:][[a.data != b.data for a, b in itertools.pairwise(frames)]]
    holds_s = []
    for (_, onset_s), until_s in zip(rounds, ends_s, strict=True):
        went_on = stamps_s[-1] > onset_s + HOLD_BUDGET_S
        holds_s.append(changes_s[changes_s < until_s][-1] - onset_s if went_on else np.inf)
        if holds_s[-1] > HOLD_BUDGET_S:
            later_ms = np.rint(1000 * (changes_s[(changes_s > onset_s) & (changes_s < until_s)] - onset_s))
            print(f"  After signal {len(holds_s)} of {len(rounds)}, the setpoint changed at {later_ms} ms.")
    return np.diff(stamps_s, append=end_s).tolist(), holds_s


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--freezes", type=int, default=20)
    parser.add_argument("--against", type=checkout, help="another checkout, such as the last release")
    arguments = parser.parse_args()
    kills, freezes = (1, 1) if arguments.tiny else (arguments.kills, arguments.freezes)
    signals = [signal.SIGKILL] * kills + [signal.SIGSTOP] * freezes
    random.Random(0).shuffle(signals)
    for root in filter(None, (CHECKOUT, arguments.against)):
        gaps, holds, starts = [], [], 0
        while len(holds) < len(signals):
            found = measure(root, signals[len(holds) :], arguments.tiny)
            gaps, holds, starts = gaps + found[0], holds + found[1], starts + 1
        print(f"{root}: the arm's node was blocked for good {starts - 1} times")
        gaps_s, holds_s = np.array(gaps), np.array(holds)
        for what, times_s, budget_s in (
            ("gap", gaps_s, GAP_BUDGET_S),
            ("hold after a kill", holds_s[np.equal(signals, signal.SIGKILL)], HOLD_BUDGET_S),
            ("hold after a freeze", holds_s[np.equal(signals, signal.SIGSTOP)], HOLD_BUDGET_S),
        ):
            print(
                f"  {what:20} median {1000 * np.median(times_s):3.0f} ms, "
                f"worst {1000 * np.max(times_s):4.0f} ms ({np.max(times_s) / budget_s:.2f}), "
                f"{(times_s > budget_s).sum()} of {len(times_s)} over {1000 * budget_s:.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
