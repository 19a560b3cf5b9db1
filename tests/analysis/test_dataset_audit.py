import json

import h5py
import numpy as np
import pytest
from foreign import aloha, grey, lerobot_v3
from foreign_rlds import rlds, steps
from helpers import FIXTURE

from robot_stack.analysis.audit.features.spread import measure_dispersion
from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import ignore
from robot_stack.datasets.importers import tfrecord
from robot_stack.datasets.importers.sampling import sample_dataset
from robot_stack.design.columns import Column
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.vectors import encode


def test_only_the_sampled_episodes_are_read_and_they_are_the_same_on_every_run(tmp_path, monkeypatch):
    folder, reads, read = (
        rlds(tmp_path, *([steps(seed), steps(seed + 1)] for seed in range(0, 20, 2))),
        set(),
        tfrecord.read_example,
    )
    monkeypatch.setattr(tfrecord, "read_example", lambda *where: reads.add(where) or read(*where))
    sample = sample_dataset(folder, 5, (), ignore)
    seeds = [int(each.name.removeprefix("train/episode_")) for each in sample.starts]
    assert (sample.episodes, len(reads), max(seeds) > 4) == (20, 5, True)
    greys = [decode_jpeg(each.jpeg)[28, 20, 0] for each in sample.starts]
    np.testing.assert_allclose(greys, [grey(seed, 0) for seed in seeds], atol=4)
    assert sample_dataset(folder, 5, (), ignore) == sample


def test_the_camera_is_an_overview_unless_another_is_named(tmp_path):
    path = aloha(tmp_path / "episode_0.hdf5")
    assert sample_dataset(path, 5, ["other"], ignore).cameras == {"cam_high": 1}
    assert sample_dataset(path, 5, ["other", "cam_left_wrist"], ignore).cameras == {"cam_left_wrist": 1}


@pytest.mark.heavy
def test_datasets_of_several_formats_and_a_study_are_compared(cli, models, tmp_path):
    bridge = rlds(tmp_path / "bridge", [*map(steps, (4, 5, 6, 6)), steps(7, "")], [steps(8)])
    max(bridge.glob("*.tfrecord*")).unlink()
    for seed in (9, 10):
        aloha(tmp_path / f"towel/episode_{seed}.hdf5", seed)
    sources = {
        "bridge": bridge,
        "hub": lerobot_v3(tmp_path / "hub"),
        "towel": tmp_path / "towel",
        FIXTURE.name: FIXTURE,
    }
    options = (
        "--image-encoder",
        models[0],
        "--text-encoder",
        models[1],
        "--jobs",
        1,
        "--out",
        tmp_path / "out",
    )
    printed = cli("audit-datasets", *sources.values(), *options).out
    found = json.loads((tmp_path / "out/audit.json").read_text())
    counts = [(each["name"], each["episodes"], each["audited"]) for each in found["datasets"]]
    assert counts == [("bridge", 5, 3), ("hub", 3, 3), ("towel", 2, 2), (FIXTURE.name, 2, 2)]
    assert all(
        words in str(found["notes"]) for words in ("Copies", "without an instr", "shards are", "its name")
    )
    features = found["features"]
    assert (features["overlap"]["shared_tasks"], len(features["map"])) == (1, 10)
    assert "log10 disparity" in printed
    assert (tmp_path / "out/audit.html").read_text().count("<circle") == 10

    starts = [
        (name, decode_jpeg(each.jpeg))
        for name, path in sources.items()
        for each in sample_dataset(path, 9, (), ignore).starts[:3]
    ]
    vectors = encode((Encoder.find(str(models[0]), ""), "frames", [image for _, image in starts]))
    expected = measure_dispersion(vectors, Column.of(name for name, _ in starts)).headline
    assert features["frames"]["log10_disparity"] == pytest.approx(expected.log10_disparity, abs=1e-3)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (["a"], "given twice"),
        (["nowhere"], "no file or folder"),
        (["--camera", "imag"], "did you mean 'image'"),
    ],
)
def test_bad_arguments_are_refused_before_an_encoder_is_loaded(cli, tmp_path, monkeypatch, more, expected):
    monkeypatch.chdir(tmp_path)
    rlds(tmp_path / "a", [steps(0)])
    result = cli("audit-datasets", "a", *more)
    assert (result.status, expected in result.err) == (2, True)


def test_an_unknown_layout_is_sent_to_the_command_that_has_the_options(cli, tmp_path):
    with h5py.File(tmp_path / "take.h5", "w") as file:
        file["joints"] = [[0.0] * 7] * 5
    assert "options of `import`" in cli("audit-datasets", tmp_path / "take.h5", "--out", tmp_path / "out").err
