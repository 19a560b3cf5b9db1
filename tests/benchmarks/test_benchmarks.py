"""Every benchmark runs to its end at the tiny size. Its figures are not judged."""

import sys

import pytest
from browser import BROWSER
from helpers import ROOT
from running import background

pytestmark = pytest.mark.e2e

FOLDER = ROOT / "benchmarks"
MARKS = {
    "console": [pytest.mark.realtime, pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")],
    "busy_machine": [
        pytest.mark.realtime,
        pytest.mark.skipif(not BROWSER, reason="Chromium is not installed"),
    ],
    "killed_peers": pytest.mark.realtime,
    "execution": pytest.mark.realtime,
    "holds": pytest.mark.realtime,
    "long_episode": pytest.mark.realtime,
}
NAMES = sorted({path.stem for path in FOLDER.glob("*.py")} - {"common"})


def output_of(name, folder, *arguments):
    with background(folder, sys.executable, FOLDER / f"{name}.py", "--tiny", *arguments, cwd=folder) as job:
        assert job.wait() == 0, job.output
    return job.output


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in NAMES])
def test_a_benchmark_prints_figures_at_the_tiny_size(name, tmp_path):
    assert any(letter.isdigit() for letter in output_of(name, tmp_path))


@pytest.mark.parametrize("name", ["simulator", "writer"])
def test_a_benchmark_compares_two_checkouts(name, tmp_path):
    assert f"ratio to {ROOT}" in output_of(name, tmp_path, "--against", ROOT)
