"""The RealSense driver, on librealsense's own pipeline and software devices."""

import itertools
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pyrealsense2 as rs
import pytest
from bench import emulated
from hypothesis import given
from hypothesis import strategies as st
from running import wait_for

from robot_stack.core.clock import HostClock, SimulatedClock, unix_offset_ns
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import decode_jpeg
from robot_stack.drivers.emulated.realsense import EmulatedRealSense
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.simulator import Simulator
from robot_stack.drivers.realsense import camera as driver
from robot_stack.drivers.realsense import stream as streams
from robot_stack.drivers.realsense.stamps import TimestampMapper
from robot_stack.robot.config.emulation import InjectedFault

pytestmark = [pytest.mark.e2e, pytest.mark.realtime]


class CameraBench(ExitStack):
    """One emulated camera."""

    def __init__(self, place=None, **spec):
        super().__init__()
        self.place = {"position_m": [0.62, 0.42, 0.42], **(place or {})}
        rig = emulated(cameras={"width": 160, "height": 120, "rate_hz": 30, "mains_hz": None, **spec})
        self.place = rig.emulation.cameras["left"].model_validate(self.place)
        emulation = rig.emulation.model_copy(update={"cameras": rig.emulation.cameras | {"left": self.place}})
        rig = rig.model_copy(update={"emulation": emulation})
        self.spec, self.clock = rig.cameras["left"], HostClock(unix_offset_ns())
        self._start_ns, self.world = self.clock.now_ns(), Simulator(rig, self.clock)
        self.emulator = EmulatedRealSense("left", self.spec, rig, self.world, self.clock)
        self.callback(self.emulator.close)

    def open(self, **changes):
        spec = self.spec.model_copy(update=changes)
        self.camera = self.enter_context(
            closing(driver.RealSenseCamera(spec, self.emulator.connect, self.clock))
        )
        return self

    def stream(self):
        stream = streams.Stream(self.emulator.connect(), self.spec, TimestampMapper(self.clock))
        self.callback(stream.stop)
        return stream

    def frames(self, count):
        frames = []
        wait_for(lambda: frames.extend(self.camera.capture(0)) or len(frames) >= count, 30)
        return frames

    def inject(self, kind, for_s=None):
        after_s = max(0, (self.clock.now_ns() - self._start_ns) / 1e9 - 0.1)
        self.world.faults.append(
            InjectedFault(kind=kind, camera="left", take=0, after_s=after_s, for_s=for_s)
        )
        if kind == "camera_busy":  # The simulator's state is a few milliseconds old.
            wait_for(lambda: self.world.state().has(kind), 5)

    def option(self, name):
        return self.emulator.device.colour_sensor.get_option(getattr(rs.option, name))


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(driver, "STALL_S", 0.5)
    monkeypatch.setattr(driver, "_RETRY_S", 0.1)


@pytest.mark.parametrize(("model", "exposure"), [("D435", 120), ("D405", 12000)])
def test_colour_depth_intrinsics_and_exposure_on_either_kind_of_camera(model, exposure):
    with CameraBench({"model": model}, depth=True, exposure_ms=12, white_balance_k=5000) as bench:
        frame = bench.open().frames(3)[-1]
        calibration = bench.place.calibration_at(160, 120)
        with closing(Renderer(calibration)) as renderer:
            image = renderer.draw(bench.world.state().snapshot)
        names = ("enable_auto_exposure", "exposure", "enable_auto_white_balance", "white_balance")
        assert [bench.option(name) for name in names] == [0, exposure, 0, 5000]
    assert (
        np.abs(decode_jpeg(frame.jpeg) - image.astype(int)).mean() < 3
    )  # The table is not grey, so this also checks the RGB order.
    assert bench.camera.intrinsics.matrix == pytest.approx(calibration.matrix, rel=1e-5)
    depth_mm = cv2.imdecode(np.frombuffer(frame.depth_png, np.uint8), cv2.IMREAD_UNCHANGED)
    point = np.array(calibration.camera_to_base) @ [
        *np.linalg.solve(calibration.matrix, [30, 100, 1]) * depth_mm[100, 30] / 1000,
        1,
    ]
    assert point[2] == pytest.approx(0, abs=0.005)  # That pixel shows the table.


def test_automatic_exposure_may_not_lower_the_rate():
    with CameraBench(auto_exposure=True) as bench:
        bench.stream()
        assert (bench.option("enable_auto_exposure"), bench.option("auto_exposure_priority")) == (1, 0)


def test_an_unknown_serial_never_reaches_the_pipeline_which_would_wait(monkeypatch):
    monkeypatch.setattr(rs, "config", None)
    with (
        CameraBench() as bench,
        pytest.raises(RobotStackError, match=r"serial 123; .* emulated-left \(.*D435"),
    ):
        bench.open(serial="123")


@pytest.mark.parametrize(
    ("place", "changes", "expected"),
    [
        ({}, {"width": 848}, "offers no 848x120 at 30 Hz; choose from 160x120 at 30 Hz"),
        ({"usb": "2.1"}, {}, "it is on USB 2"),
        ({}, {"gain": 500}, "takes gain from 0 to 128"),
    ],
)
def test_what_the_camera_cannot_do_is_named(place, changes, expected):
    with CameraBench(place) as bench, pytest.raises(InputError, match=expected):
        bench.open(**changes)


def test_pixels_are_copied_a_stall_is_no_error_and_stopping_twice_is_harmless():
    with CameraBench(depth=True) as bench:
        stream = bench.stream()
        raw = wait_for(lambda: stream.read(1), 30)
        assert (raw.image.flags.owndata, raw.depth.flags.owndata) == (True, True)
        bench.inject("camera_stalled")
        wait_for(lambda: stream.read(0.2) is None, 30)
        stream.stop()
        stream.stop()
        assert stream.read(0.01) is None


def test_a_stop_that_hangs_times_out(monkeypatch):
    released = threading.Event()

    class Stuck(rs.pipeline):
        def stop(self):
            released.wait(60)
            super().stop()

    monkeypatch.setattr(rs, "pipeline", Stuck)
    monkeypatch.setattr(streams, "_STOP_TIMEOUT_S", 0.05)
    with CameraBench() as bench:
        before = set(threading.enumerate())
        bench.stream().stop()
        (stopper,) = set(threading.enumerate()) - before
        assert stopper.is_alive()
        released.set()
        stopper.join(30)


@pytest.mark.parametrize("fault", ["camera_stalled", "camera_unplugged"])
def test_a_camera_is_found_again_and_its_numbers_show_the_gap(fault):
    with CameraBench() as bench:
        frames = bench.open().frames(5)
        first = bench.emulator.device
        bench.inject(fault, for_s=1.2)
        wait_for(lambda: bench.emulator.device not in (first, None), 30)
        frames += bench.frames(0) + bench.frames(5)
        assert bench.option("enable_auto_exposure") == 0
    steps = np.diff([frame.number for frame in frames])
    assert (steps.min(), steps.max() > 1) == (1, True)
    assert (np.diff([frame.stamp_ns for frame in frames]) > 0).all()


def test_reconnection_tries_a_reset_and_is_bounded(monkeypatch):
    resets = []
    monkeypatch.setattr(rs.device, "hardware_reset", lambda device: resets.append(device))
    with CameraBench(reconnect_s=2.5) as bench:
        bench.open().frames(1)
        bench.inject("camera_stalled")
        with pytest.raises(RobotStackError, match=r"did not come back within 2\.5 s"):
            bench.frames(1000)
    assert len(resets) == 1


@pytest.mark.parametrize("clock", ["global_time", "hardware_clock"])
def test_stamps_are_on_the_hosts_clock_through_a_wrap_of_the_counter(clock):
    with CameraBench({"clock": clock}) as bench:
        start_ns = bench.clock.now_ns()
        frames = bench.open().frames(5)
        bench.inject("camera_clock_jump")
        frames += bench.frames(10)
        stamps = [start_ns, *(frame.stamp_ns for frame in frames), bench.clock.now_ns()]
    assert (np.diff(stamps) > 0).all()
    assert {frame.clock for frame in frames} == {clock}


def test_the_emulation_lists_no_camera_but_its_own():
    with CameraBench() as bench:
        context = bench.emulator.connect()
        assert [each.get_info(rs.camera_info.serial_number) for each in context.query_devices()] == [
            "emulated-left"
        ]


@pytest.mark.parametrize(
    ("domain", "origin_ms"), [("global_time", 0), ("hardware_clock", 5e6), ("global_time", -4e6)]
)
def test_stamps_follow_the_capture_and_not_the_jitter_of_delivery(domain, origin_ms):
    clock = SimulatedClock()
    timestamps, errors_ms = TimestampMapper(clock), []
    for index, delay_ms in zip(range(60), itertools.cycle([15, 45, 30])):
        taken_ms = 1000 + index * 33
        clock.sleep_until((taken_ms + delay_ms) * 10**6)
        errors_ms.append(timestamps.stamp(taken_ms + origin_ms, domain) / 1e6 - taken_ms)
    assert errors_ms == pytest.approx([15 if origin_ms else 0] * 60, abs=0.01)


@given(
    st.lists(st.tuples(st.floats(0, 1e13), st.sampled_from(["global_time", "hardware_clock", "system_time"])))
)
def test_stamps_never_go_back_nor_run_ahead_whatever_the_camera_says(readings):
    clock = SimulatedClock()
    timestamps, last_ns = TimestampMapper(clock), -(10**18)
    for device_ms, domain in readings:
        clock.sleep_until(clock.now_ns() + 33 * 10**6)
        stamp_ns = timestamps.stamp(device_ms, domain)
        assert max(last_ns, clock.now_ns() - 6 * 10**8) < stamp_ns <= clock.now_ns()
        last_ns = stamp_ns


def test_a_busy_camera_is_tried_again(monkeypatch):
    monkeypatch.setattr(driver, "_RETRY_S", 0.2)
    fault = {"kind": "camera_busy", "camera": "left", "episode": 0, "for_s": 0.3}
    rig, clock = emulated(cameras={"width": 160, "height": 120}, faults=[fault]), HostClock(unix_offset_ns())
    first = Simulator(rig, clock).state()
    sim, spec = SimpleNamespace(state=lambda: first), rig.cameras["left"]  # As in a node that is starting.
    with closing(EmulatedRealSense("left", spec, rig, sim, clock)) as emulator:
        connect = Mock(wraps=emulator.connect)
        with closing(driver.RealSenseCamera(spec, connect, clock)) as camera:
            assert connect.call_count > 1
            wait_for(lambda: camera.capture(0), 30)


def test_a_camera_that_stays_busy_is_reported_in_the_sdks_words():
    with CameraBench() as bench:
        bench.inject("camera_busy")
        with pytest.raises(
            RobotStackError, match=r"emulated-left .*failed to set power state.*; close other"
        ):
            bench.open()


@pytest.mark.parametrize(("exposure_ms", "wavers"), [(15, True), (10, False)])
def test_brightness_wavers_unless_the_exposure_suits_the_lamps(exposure_ms, wavers):
    with CameraBench(mains_hz=50, exposure_ms=exposure_ms) as bench:
        means = [decode_jpeg(frame.jpeg).mean() for frame in bench.open().frames(10)]
        assert bench.option("power_line_frequency") == 1
    assert np.ptp(means) > 10 if wavers else np.ptp(means) < 1
