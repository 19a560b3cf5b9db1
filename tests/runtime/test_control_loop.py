"""The control loop's own process. The test stands where the arm's node would."""

import os
import signal
from contextlib import closing

import psutil
import pytest
from helpers import write_piper_rig
from running import is_alive, wait_for

from robot_stack.core.errors import RobotStackError
from robot_stack.core.priority import allows_real_time
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack.drivers.piper import ids
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.messages import JointSample
from robot_stack.runtime.control_loop.loop import Target
from robot_stack.runtime.control_loop.process import ControlProcess
from robot_stack.runtime.launch.planning import plan_bringup

pytestmark = pytest.mark.e2e


class Node:
    def __init__(self, folder, **emulation):
        path = write_piper_rig(folder / "rig.yaml", emulation={"can_log": "bus.log", **emulation})
        self.run, self.log, self.reports = plan_bringup(load_rig(str(path))), folder / "bus.log", []
        self.clock, before = self.run.make_clock(), psutil.Process().children()
        self.loop = ControlProcess(self.run)
        (self.process,) = set(psutil.Process().children()) - set(before)

    def connect(self):
        return self.loop.connect(Simulator(self.run.rig, self.clock))

    def until(self, done):
        return wait_for(lambda: self.reports.extend(self.loop.reports()) or (self.reports and done()))

    def close(self):
        self.loop.close()

    def setpoints_on_the_bus(self):
        return self.log.read_text().count(f" {ids.TARGETS[0]:X}#")


def test_the_loop_guards_the_arm_while_its_node_is_held_up_and_ends_with_it(tmp_path):
    with closing(Node(tmp_path)) as node:
        assert node.connect().is_real_time == allows_real_time()
        assert (os.sched_getscheduler(node.process.pid) & os.SCHED_FIFO != 0) == allows_real_time()
        assert not [each.path for each in node.process.memory_maps() if "rcl" in each.path]
        assert "enable it first" in node.loop.call(ArmCommand(action="home"))
        assert node.loop.call(ArmCommand(action="enable")) is None
        node.until(lambda: node.reports[-1].status.phase == "holding")
        assert node.loop.call(ArmCommand(action="follow", source="teleop")) is None
        pose = node.reports[-1].cycle.sent.position
        node.loop.set_target(Target("teleop", JointSample(node.clock.now_ns(), pose)))

        before = node.setpoints_on_the_bus()  # Nothing is read for more turns than the socket has room for.
        wait_for(lambda: node.setpoints_on_the_bus() > before + 400)
        on_the_bus, woke_ns = node.setpoints_on_the_bus(), node.clock.now_ns()
        node.until(lambda: node.reports[-1].stamp_ns > woke_ns)
    tripped = next(each for each in node.reports if each.status.fault)
    assert ("sent no command" in tripped.status.fault.cause, tripped.stamp_ns < woke_ns) == (True, True)
    assert sum(each.cycle.sent is not None for each in node.reports) >= on_the_bus
    assert not is_alive(node.process)


def test_the_node_is_told_why_the_loop_did_not_start(tmp_path):
    with closing(Node(tmp_path, stroke_mm=0)) as node, pytest.raises(RobotStackError, match="no stroke"):
        node.connect()


def test_the_node_notices_a_loop_that_is_frozen_or_dead(tmp_path):
    with closing(Node(tmp_path)) as node:
        node.connect()
        node.process.send_signal(signal.SIGSTOP)
        assert "does not answer" in node.loop.call(ArmCommand(action="stop"))
        node.process.kill()
        with pytest.raises(RobotStackError, match="control loop has ended"):
            node.until(lambda: False)
