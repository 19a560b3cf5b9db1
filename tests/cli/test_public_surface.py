"""What a release has published stays, and nothing becomes public by accident."""

from pathlib import Path

import pytest
import surface
import yaml
from helpers import FIXTURE, replace_text, write_piper_rig

from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig

SNAPSHOT = Path(__file__).with_name("public_surface.txt")


def assert_matches_the_snapshot(first_word, entries):
    lines = SNAPSHOT.read_text().splitlines()
    promised, found = {line for line in lines if line.startswith(f"{first_word} ")}, set(entries)
    lost, new = ("\n".join(sorted(each)) for each in (promised - found, found - promised - {first_word}))
    assert promised
    assert not lost, f"These are public, and must keep working:\n{lost}"
    assert not new, f"If these are meant to be public, add them to the end of {SNAPSHOT.name}:\n{new}"


@pytest.mark.parametrize(
    ("first_word", "entries"),
    [
        ("robot-stack", surface.commands),
        ("study.yaml", surface.study_keys),
        ("rig.yaml", surface.rig_keys),
        ("launch", surface.launch_arguments),
        pytest.param("python", surface.python_names, marks=pytest.mark.heavy),
    ],
)
def test_the_names_are_those_of_the_snapshot(first_word, entries):
    assert_matches_the_snapshot(first_word, entries())


@pytest.mark.heavy
def test_the_json_fields_are_those_of_the_snapshot(cli, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_matches_the_snapshot("json", surface.json_fields(cli, models))


def test_the_older_flag_draws_the_same_image(cli, tmp_path):
    study = surface.copy_of(FIXTURE.name, tmp_path)
    for flag in ("image", "picture"):
        assert cli("episodes", "show", study, "5f0a4cc9", f"--{flag}", tmp_path / f"{flag}.png").status == 0
    assert (tmp_path / "image.png").read_bytes() == (tmp_path / "picture.png").read_bytes()


def test_the_older_keys_of_a_study_mean_the_same(tmp_path):
    study = Study.create(tmp_path / "study", "object-background")
    replace_text(study, "\ncells:", "\nquality: {max_gap_s: 0.75}\ncells:")
    expected = Study.open(study.root).spec
    replace_text(study, "\nquality:", "\ntakes:")
    replace_text(study, "\nbackground_factor:", "\ncloth_factor:")
    assert Study.open(study.root).spec == expected
    assert (expected.quality.max_gap_s, expected.background_factor) == (0.75, "background")


def test_the_older_name_of_the_simulators_driver_means_the_same(tmp_path):
    def load(driver):
        cameras = {"left": {"driver": driver, "position_m": [0.6, 0.4, 0.4]}}
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"arm": {"driver": driver}, "cameras": cameras}))
        return load_rig(str(tmp_path / "rig.yaml"))

    assert load("twin") == load("sim")


@pytest.mark.parametrize("key", ["episode", "take"])
def test_a_fault_names_its_episode_in_either_spelling(tmp_path, key):
    path = write_piper_rig(tmp_path / "rig.yaml", emulation={"faults": [{"kind": "collision", key: 3}]})
    assert load_rig(str(path)).emulation.faults[0].episode == 3
