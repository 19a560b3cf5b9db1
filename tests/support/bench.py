"""The emulated rig in one process and on a simulated clock: the real driver and SDK, with no race."""

import struct
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing

import numpy as np

from robot_stack.core.clock import SimulatedClock, to_ns
from robot_stack.core.images import encode_jpeg
from robot_stack.drivers.emulated.piper import EmulatedPiper
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.arm import PiperArm
from robot_stack.drivers.rig_file import EMULATED_RIG, Rig
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.emulation import InjectedFault
from robot_stack.robot.messages import Frame, JointSample, Readings
from robot_stack.robot.models import MODELS
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.robot.safety.bus_monitor import BusMonitor
from robot_stack.robot.safety.controller import ArmController
from robot_stack.runtime.sequencer import EpisodeSequencer

PERIOD_S = 0.01
FROM_MODEL = ("home_rad", "park_rad", "lower_rad", "upper_rad")


def emulated(arm=None, teleop=None, cameras=None, **emulation):
    """The built-in rig, with changes."""
    content = EMULATED_RIG.model_dump()
    content["arm"] = {key: each for key, each in content["arm"].items() if key not in FROM_MODEL} | (
        arm or {}
    )
    content["teleop"] = teleop or content["teleop"]
    content["emulation"] |= emulation
    for camera in content["cameras"].values():
        camera.update(cameras or {})
    return Rig.model_validate(content)


class AtOnce(Executor):
    """Stands in for a policy's worker, as a thread would race with the simulated clock."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


class Bench(ExitStack):
    def __init__(self, rig=EMULATED_RIG, *, watching=False, connect=True):
        super().__init__()
        self.rig, self.clock, self._watching = rig, SimulatedClock(), watching
        self.world = Simulator(rig, self.clock)
        model = MODELS[rig.emulation.model or rig.arm.model]
        self.emulator = EmulatedPiper(
            "can0", rig.emulation, self.world, self.clock, model=model, with_leader=watching
        )
        self.frames = []
        """Every frame that the host has put on the bus."""
        self.emulator.on_frame = self.frames.append
        self.cycles = []
        if connect:
            self.connect()

    def connect(self):
        firmware = getattr(self.rig.teleop, "firmware", None)
        arm = PiperArm(self.emulator.port, self.rig.arm, self.clock, firmware, watching=self._watching)
        self.arm = self.enter_context(closing(arm))
        self.controller = (
            BusMonitor(arm, self.rig.arm) if self._watching else ArmController(arm, self.rig.arm)
        )
        return self

    @property
    def now_ns(self):
        return self.clock.now_ns()

    @property
    def status(self):
        return self.controller.status

    @property
    def joints(self):
        return np.array(self.world.state().snapshot.joints)

    def inject(self, kind, for_s=None, camera=None):
        self.world.faults.append(
            InjectedFault(kind=kind, episode=0, after_s=self.now_ns / 1e9, for_s=for_s, camera=camera)
        )

    def power_cycle(self):
        """Switches the arm off for two seconds. It falls, and comes back in standby with its motors off."""
        self.inject("power_off", for_s=2)
        self.run(2.2)

    def execute(self, action, **details):
        return self.controller.execute(ArmCommand(action=action, **details), self.now_ns)

    def step(self, target=None, source="policy"):
        self.clock.sleep_until(self.now_ns + to_ns(PERIOD_S))
        if target is not None:
            self.controller.set_target(source, JointSample(self.now_ns, np.array(target, float)), self.now_ns)
        self.cycles.append(self.controller.step(self.now_ns))

    def run(self, seconds, target=None, source="policy"):
        for _ in range(round(seconds / PERIOD_S)):
            self.step(target, source)

    def until(self, done, target=None, source="policy", timeout_s=15):
        """Gives the simulated seconds that it took."""
        start_ns = self.now_ns
        while not done():
            assert self.now_ns - start_ns < to_ns(timeout_s), self.status
            self.step(target, source)
        return (self.now_ns - start_ns) / 1e9

    def do(self, action, **details):
        assert self.execute(action, **details) is None
        self.until(lambda: self.status.phase == "holding")
        assert self.status.fault is None
        self.run(0.3)
        return self

    def at_home(self):
        return self.do("enable").do("home")

    def following(self, source="policy"):
        self.at_home().execute("follow", source=source)
        self.run(0.05, self.cycles[-1].sent.position, source)
        assert self.status.phase == "following"
        return self

    def targets(self, since=0):
        """(n, 7): what the frames on the bus ask for, decoded here and not by the SDK."""
        rows, row = [], []
        for frame in self.frames[since:]:
            if frame.arbitration_id in ids.TARGETS:
                row += struct.unpack(">ii", frame.data)
            elif frame.arbitration_id == ids.GRIPPER_TARGET and row:  # A gripper reset has no angles.
                rows.append([*np.radians(np.array(row) / 1000), struct.unpack(">i", frame.data[:4])[0] / 1e6])
                row = []
        return np.array(rows).reshape(-1, 7)


class SessionBench(Bench):
    """A bench with a session under its sequencer, a leader, and cameras that draw only when asked to look.

    Calibrated cameras also look when the arm has come to rest after a move, as its angles are checked then.
    """

    def __init__(self, rig, begin, *, views=None, auto=False, source="teleop"):
        super().__init__(rig, watching=source == "teleop" and rig.teleop.driver == "shared_leader")
        self.said, self._number = [], 0
        self.ever_said = []
        self.session = self.enter_context(closing(begin(self.hear)))
        self.sequencer = EpisodeSequencer(self.session, rig, views, self.hear, auto=auto)
        context = DeviceContext(rig, self.clock, self, self.world)
        self.leader = rig.teleop.open_leader(context) if source == "teleop" else None
        self.places = dict(rig.emulation.cameras)
        self.ended, self._moved_ns = False, None
        self.look()

    def hear(self, progress):
        self.said.append(progress.message)
        self.ever_said.append(progress.message)

    def look(self, position=None):
        """`position` is where a camera on a tripod stands, whatever the session asked for."""
        self._jpegs, self._position = {}, position
        for name, place in self.places.items():
            arm, on_wrist = self.rig.simulated_arm, self.rig.cameras[name].is_on_wrist
            camera = place.on_wrist(arm, 320, 240) if on_wrist else place.calibration_at(320, 240, position)
            with closing(Renderer(camera, arm)) as renderer:
                self._jpegs[name] = encode_jpeg(renderer.draw(self.world.state().snapshot))

    def turn(self, operator=None):
        self.cycles.clear()
        for _ in range(2):
            pose = self.leader.target() if self.leader else None
            self.step(pose, "teleop")
        if self.status.phase == "moving" and self.rig.calibration:
            self._moved_ns = self.now_ns
        elif self._moved_ns and self.now_ns - self._moved_ns > to_ns(0.4):
            self._moved_ns = None
            self.look(self._position)
        world, self._number = self.world.state(), self._number + 1
        self.readings = Readings(
            self.now_ns,
            states=[state for cycle in self.cycles for state in cycle.feedback.states],
            commands=[cycle.sent for cycle in self.cycles if cycle.sent],
            frames={
                name: [] if world.has("camera_stalled", name) else [Frame(self.now_ns, self._number, jpeg)]
                for name, jpeg in self._jpegs.items()
            },
            leader=None if pose is None else JointSample(self.now_ns, pose),
        )
        output = self.sequencer.step(self.readings, self.status, world, operator or OperatorInput())
        self.ended = output is None
        if output is not None:
            for command in output.commands:
                self.controller.execute(command, self.now_ns)
            self.world.request(output.request)
            if output.target is not None:
                self.controller.set_target(
                    output.source, JointSample(self.now_ns, output.target), self.now_ns
                )

    def play(self, seconds):
        for _ in range(round(seconds / 0.02)):
            self.turn()

    def play_until(self, done, timeout_s=60):
        start_ns = self.now_ns
        while not done():
            assert self.now_ns - start_ns < to_ns(timeout_s), self.said
            assert not self.ended, self.said
            self.turn()
        return (self.now_ns - start_ns) / 1e9

    def finish(self, timeout_s=120):
        self.play_until(lambda: self.ended, timeout_s)

    def expect(self, words):
        """Plays until the operator is told this, and forgets what they were told up to there."""
        self.play_until(lambda: any(words in message for message in self.said))
        index = next(index for index, message in enumerate(self.said) if words in message)
        message = self.said[index]
        del self.said[: index + 1]
        return message

    def asked(self, question):
        """Plays until the sequencer asks this, and gives what the operator was told with it."""
        self.play_until(lambda: self.sequencer.question == question)
        return self.ever_said[-1]

    def reaches(self, stage):
        self.play_until(lambda: self.sequencer.prompt().stage == stage)

    def press(self, key, *, asked=None, stage=None):
        if asked:
            self.asked(asked)
        if stage:
            self.reaches(stage)
        self.turn(OperatorInput([key]))
