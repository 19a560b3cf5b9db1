import shutil

import h5py
import numpy as np
import pytest
from helpers import FIXTURE, replace_text

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg, fit_square
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.robot.messages import Frame, JointSample

MS = 10**6
SPONGE = Cell({"object": "sponge", "viewpoint": "left"})


def test_streams_at_their_own_rates_align_to_the_newest_past_sample(tmp_path):
    writer = EpisodeWriter(tmp_path / "draft.h5")
    for ms in range(0, 2001, 5):
        writer.add_state(JointSample(ms * MS, np.full(7, float(ms))), 0)
    for ms in range(3, 2000, 20):
        writer.add_command(JointSample(ms * MS, np.full(7, float(ms))), 0)
    for number in range(50):
        jpeg = encode_jpeg(np.full((16, 16, 3), 5 * number, np.uint8))
        writer.add_frame("left", Frame((11 + 40 * number) * MS, number, jpeg), 0)
    assert not (tmp_path / "final.h5").exists()
    writer.commit(Study.open(FIXTURE).store.demos()[0].info, tmp_path / "final.h5")

    steps = list(aligned_steps(EpisodeFile.open(tmp_path / "final.h5"), rate_hz=10, image_size=16))
    assert [seen.state[0] for seen, _ in steps] == list(range(10, 2000, 100))
    assert [action[0] for _, action in steps] == list(range(3, 2000, 100))
    assert [round(seen.images["main"].mean() / 5) for seen, _ in steps] == [
        step * 100 // 40 for step in range(20)
    ]


def test_an_image_keeps_its_shape_centred_on_black():
    rows = fit_square(np.full((240, 320, 3), 255, np.uint8), 64).mean(axis=(1, 2))
    assert rows.tolist() == [0] * 8 + [255] * 48 + [0] * 8


def test_a_log_torn_at_any_byte_loses_only_its_last_entry(study):
    path = study.root / "log.jsonl"
    study.accept_bridge({SPONGE: 1})
    first = path.read_bytes()
    study.accept_bridge({SPONGE: 10})
    whole = path.read_bytes()
    for cut in [*range(len(first), len(whole), 9), len(whole) - 1]:
        path.write_bytes(whole[:cut])
        kept = 11 if cut == len(whole) - 1 else 1
        assert study.plan().wanted[SPONGE] == kept
        study.accept_bridge({SPONGE: 100})
        assert study.plan().wanted[SPONGE] == kept + 100


def test_damage_inside_the_log_is_reported(study):
    study.accept_bridge({SPONGE: 1})
    path = study.root / "log.jsonl"
    path.write_bytes(path.read_bytes()[5:])
    with pytest.raises(InputError, match="line 1 is damaged"):
        study.plan()


def test_a_truncated_episode_is_named(trained):
    path = trained.store.demos()[1].path
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(RobotStackError, match=f"{path.name} is damaged"):
        trained.plan()


def test_an_episode_from_a_later_release_is_refused(trained):
    with h5py.File(trained.store.demos()[0].path, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match="upgrade robot-stack"):
        trained.plan()


def test_a_copied_episode_is_not_counted_twice(trained):
    shutil.copy(trained.store.demos()[0].path, trained.paths.episodes / "copy.h5")
    with pytest.raises(InputError, match="would count twice"):
        trained.plan()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("viewpoint", "view", "now has others"), ("tissue_bag", "tissues", "no longer lists")],
)
def test_a_factor_or_value_renamed_after_recording_is_refused(trained, old, new, expected):
    replace_text(trained, old, new)
    with pytest.raises(InputError, match=expected):
        Study.open(trained.root).store.demos()
