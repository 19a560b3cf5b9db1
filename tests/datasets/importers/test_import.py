import json
import shutil
import subprocess
import sys

import foreign
import PIL.Image
import pytest
from foreign import RED, aloha
from importing import SAY

from robot_stack.datasets import log
from robot_stack.datasets.importers import pipeline
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.study import Study


def test_an_import_resumes_skips_and_can_be_undone(run, source, root):
    def interrupt(progress):
        raise KeyboardInterrupt

    def counts(*options):
        result = json.loads(run(source, *SAY, *options, "--json").out)
        return result["imported"], result["skipped"]

    for number in range(3):
        aloha(source / f"episode_{number}.hdf5", number)
    shutil.copy(source / "episode_2.hdf5", source / "episode_2 copy.hdf5")
    with pytest.raises(KeyboardInterrupt):
        pipeline.import_episodes(source, root, ImportOptions(instruction="lift it"), interrupt)
    (root / "drafts/import/left.h5").write_text("by a kill")
    assert counts() == (2, 2)
    assert not (root / "drafts/import/left.h5").exists()
    study = Study.open(root)
    resumed = study.log.decisions().in_force[-1]
    study.log.append(log.Rejected(episodes=(study.store.kept()[0].id,)))
    assert counts("--colour", "bgr", "--no-video", "--arm", "left") == (0, 4)
    study.log.append(log.Undone(of=resumed.id))
    assert counts("--no-video") == (2, 2)
    assert [each.info.camera for each in study.store.demos()] == ["", ""]


def test_a_preview_lists_and_draws_but_imports_nothing(run, source, root, tmp_path):
    aloha(source / "episode_4.hdf5", moving=["left", "right"])
    result = run(source, "--preview", tmp_path / "look.png")
    assert all(word in result.out for word in ("episode_4", "left, right", "50 Hz", *foreign.CAMERAS))
    colours = {colour for _, colour in PIL.Image.open(tmp_path / "look.png").convert("RGB").getcolors(10**6)}
    assert {RED, RED[::-1]} <= colours
    assert not root.exists()


def test_the_format_tables_and_the_importers_load_no_optional_or_heavy_package():
    code = (
        "import sys; from robot_stack.datasets.formats import IMPORTERS; assert 'numpy' not in sys.modules;"
        "[each.load() for each in IMPORTERS.values()];"
        "assert not {'av', 'pyarrow', 'mcap'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
