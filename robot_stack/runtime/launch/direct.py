"""Runs a session on the simulator in this process, with no ROS between. The nodes take the same steps."""

from contextlib import ExitStack, closing

import numpy as np

from robot_stack.core.clock import SimulatedClock, to_ns
from robot_stack.drivers.mujoco.guard import TwinGuard
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import JointSample, Readings
from robot_stack.runtime.launch.devices import open_camera
from robot_stack.runtime.sessions.protocol import Session


def run_directly(session: Session, rig: RigSpec, rate_hz: float) -> None:
    """Steps the session in simulated time until it ends."""
    period_ns = to_ns(1 / rate_hz)
    clock, twin, operator = SimulatedClock(), Physics(), ScriptedOperator()
    guard = TwinGuard(rig.arm.max_speed_rad_s, period_ns)
    with closing(session), ExitStack() as stack:
        cameras = {
            name: stack.enter_context(open_camera(rig, name, clock, ticking=twin)) for name in rig.cameras
        }
        sent: list[JointSample] = []
        while True:
            now_ns, cue, snapshot = clock.now_ns(), twin.cue, twin.snapshot()
            state = JointSample(now_ns, np.array(snapshot.joints))
            frames = {name: camera.capture(now_ns, cue) for name, camera in cameras.items()}
            teleop_target = operator.target(now_ns, cue)
            playing = operator.playing or any(camera.playing for camera in cameras.values())
            readings = Readings(now_ns, cue, [state], sent, frames, snapshot.objects, playing, guard.fault)
            orders = session.step(readings)
            if orders is None:
                return
            sent = [guard.admit(cue, state, teleop_target if cue.source == "teleop" else orders.target)]
            twin.advance(sent[0].position, period_ns, orders.cue)
            clock.sleep_until(now_ns + period_ns)
