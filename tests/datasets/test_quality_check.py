import numpy as np
import pytest
from helpers import FIXTURE

from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.quality_check import figures, flaws
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.spec import QualityLimits
from robot_stack.robot.messages import Frame, JointSample

MS = 10**6
INFO = EpisodeFile.open(min(FIXTURE.glob("episodes/*.h5"))).info


def swing(ms):
    return np.full(7, ms / 5000)


def record(
    folder,
    *,
    states=range(0, 4001, 10),
    frames=range(0, 4001, 40),
    number=lambda ms: ms // 40,
    late_ms=30,
    shade=lambda ms: 60 + ms // 40,
    measured=swing,
    commanded=swing,
    trip=None,
    clock=lambda ms: None,
):
    """Four seconds of an arm at 100 Hz and a camera at 25 Hz. Times are those of arrival."""
    with EpisodeWriter(folder / "draft.h5") as writer:
        for ms in states:
            writer.add_state(JointSample(ms * MS, measured(ms)), ms * MS)
        for ms in range(0, 4001, 20):
            writer.add_command(JointSample(ms * MS, commanded(ms)), ms * MS)
        for ms in frames:
            jpeg = encode_jpeg(np.full((16, 16, 3), shade(ms), np.uint8))
            writer.add_frame("left", Frame((ms - late_ms) * MS, number(ms), jpeg, clock(ms)), ms * MS)
        found = writer.measure({"state": 100, "command": 50, "cameras/left": 25}, trip)
    return INFO.model_copy(update={"measurements": found})


def without(times, start, stop):
    return [ms for ms in times if not start < ms < stop]


def test_a_good_episode_has_its_figures_and_no_flaw(tmp_path):
    info = record(tmp_path)
    assert flaws(info, QualityLimits()) == []
    assert figures(info.measurements) == "4.0 s, arm 100 Hz, left 25 Hz, longest gap 40 ms, skew 30 ms"


def test_stamps_from_a_foreign_clock_are_a_flaw(tmp_path):
    info = record(tmp_path, clock=lambda ms: "foreign_clock" if ms > 3000 else "system_time")
    assert flaws(info, QualityLimits()) == ["camera left stamped 25 of 101 frames on a foreign clock"]


@pytest.mark.parametrize(
    ("change", "flaw", "limit"),
    [
        (
            {"states": range(0, 4001, 20)},
            "the arm's state ran at 50 Hz in place of 100",
            {"min_rate_share": 0.4},
        ),
        (
            {"states": without(range(0, 4001, 10), 500, 700)},
            "the arm's state had a gap of 200 ms",
            {"max_gap_s": 0.2},
        ),
        ({"frames": range(0, 3001, 40)}, "camera left had a gap of 1000 ms", {"max_gap_s": 1}),
        ({"frames": range(400, 4001, 40)}, "camera left had a gap of 400 ms", {"max_gap_s": 1}),
        (
            {"frames": without(range(0, 4001, 40), 400, 520)},
            "camera left lost 2 of 101 frames",
            {"max_lost_share": 0.02},
        ),
        ({"late_ms": 300}, "camera left was 300 ms out of step with the arm", {"max_skew_s": 0.4}),
        ({"late_ms": -300}, "camera left was 300 ms out of step with the arm", {"max_skew_s": 0.4}),
        (
            {"shade": lambda ms: 60 + min(ms, 2000) // 40},
            "camera left was frozen for 2.0 s while the arm moved",
            {"max_frozen_s": 3},
        ),
        (
            {"shade": lambda ms: ms // 40 % 2 + 200 * (ms < 3000)},
            "camera left was dark, at 0% brightness",
            {"min_brightness": 0},
        ),
        (
            {"measured": lambda ms: swing(ms) * (np.arange(7) != 2)},
            "joint3 did not follow its commands",
            {"min_travel_share": 0},
        ),
        (
            {"commanded": lambda ms: swing(0), "measured": lambda ms: swing(0)},
            "the arm was hardly commanded to move",
            {"min_travel_share": 0},
        ),
    ],
)
def test_each_flaw_is_named_alone_and_has_a_limit(tmp_path, change, flaw, limit):
    info = record(tmp_path, **change)
    assert (flaws(info, QualityLimits()), flaws(info, QualityLimits(**limit))) == ([flaw], [])


def test_a_still_image_of_a_still_arm_is_not_frozen(tmp_path):
    def early(ms):
        return swing(min(ms, 1000))

    info = record(tmp_path, shade=lambda ms: 60 + min(ms, 1000) // 40, measured=early, commanded=early)
    assert flaws(info, QualityLimits()) == []


def test_a_trip_is_a_flaw(tmp_path):
    assert flaws(record(tmp_path, trip="it hit something"), QualityLimits()) == [
        "the arm stopped because it hit something"
    ]


def test_an_episode_of_one_sample_can_be_measured(tmp_path):
    assert "camera left had a gap of 4000 ms" in flaws(
        record(tmp_path, states=[0], frames=[0]), QualityLimits()
    )


@pytest.mark.parametrize(("column", "name"), [(2, "joint3"), (6, "gripper")])
def test_a_joint_that_dies_midway_is_a_flaw(tmp_path, column, name):
    info = record(
        tmp_path, measured=lambda ms: np.where(np.arange(7) == column, swing(min(ms, 2000)), swing(ms))
    )
    assert flaws(info, QualityLimits()) == [f"{name} stopped following its commands partway"]


def test_a_gripper_that_holds_an_object_and_a_joint_that_lags_are_no_flaws(tmp_path):
    def commanded(ms):
        return np.append(swing(max(ms - 3600, 0) * 5)[:6], np.interp(ms, [500, 1500, 3000], [0.07, 0, 0.025]))

    def measured(ms):
        return np.append(commanded(ms - 200)[:6], max(0.03, commanded(ms)[6]))

    assert flaws(record(tmp_path, measured=measured, commanded=commanded), QualityLimits()) == []


def test_stamps_that_run_backwards_are_a_flaw(tmp_path):
    frames = [*range(0, 2001, 40), 1990, *range(2040, 4001, 40)]
    found = flaws(record(tmp_path, frames=frames), QualityLimits())
    assert found == ["the stamps of camera left ran backwards at 1 of its samples"]
