import resource
import shutil
import subprocess
import sys

import h5py
import pytest
from helpers import FIXTURE

pytestmark = pytest.mark.heavy


def contents(folder):
    return {path.relative_to(folder): content(path) for path in folder.rglob("*") if path.is_file()}


def content(path):
    if path.suffix != ".hdf5":
        return path.read_bytes()
    with h5py.File(path) as file:
        return [file[name][:].tobytes() for name in ("action", "observations/images/main")]


@pytest.mark.parametrize(("kind", "jobs"), [("aloha", 1), ("lerobot-v3", 2), ("mcap", 2)])
def test_a_refused_write_is_named_and_the_export_resumes(cli, tmp_path, kind, jobs):
    """In a process of its own, which HDF5 could crash. A limit on each file's size stands for a full disk."""
    study, out = shutil.copytree(FIXTURE, tmp_path / "study"), tmp_path / "out"
    options = f"--format={kind}", f"--jobs={jobs}"
    done = subprocess.run(
        [sys.executable, "-B", "-m", "robot_stack", "export", study, out, *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert f"Error: Could not write in {out} (File too large)" in done.stderr
    for folder in (out, tmp_path / "whole"):
        assert cli("export", study, folder, "--format", kind, "--jobs", 1).status == 0
    assert contents(out) == contents(tmp_path / "whole")
