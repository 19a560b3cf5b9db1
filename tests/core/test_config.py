import contextlib

import pytest
from helpers import edit, replace_text
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("jitter_m:", "jiter_m:", "unknown key 'jiter_m'; did you mean 'jitter_m'?"),
        ("cells:", "cels:", "line 30: unknown key 'cels'; did you mean 'cells'?"),
        ("viewpoint: left}, count", "viewpoint: lefft}, count", "line 31: unknown viewpoint value 'lefft'"),
        ("tissue_bag, viewpoint: right}", "tissue_bag, view: right}", "did you mean 'viewpoint'?"),
        ("tissue_bag, viewpoint: right}", "tissue_bag}", "no value for the factor 'viewpoint'"),
        ("tissue_bag, viewpoint: right}", "tissue_bag, viewpoint: left}", "both planned and held out"),
        ("kind: task", "kind: taks", "did you mean 'task'?"),
        ("{object}", "{objet}", "did you mean 'object'?"),
        ("{object}", "thing", "put {object} in it"),
        ("count: 20", "count: many", "'count' should be a valid integer, not 'many'"),
        ("jitter_m: 0.02", "jitter_m: .nan", "'jitter_m' should be"),
        ("[0.42, 0.0]", "[0.42]", "'plate_m' has too few numbers"),
        ("seed: 0", "seed: 0\nseed: 1", "'seed' is given twice"),
        ("target_factor: object", "", "the key 'target_factor' is missing"),
        ("format_version: 1", "format_version: 2", "upgrade robot-stack"),
        ("  objects: all", "\tobjects: all", "indent with spaces"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, study, old, new, expected):
    replace_text(study, old, new)
    result = cli("plan", study.root)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert expected in result.err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: " + "[" * 100_000, "levels deep"),
        ("a: &a [*a]", "levels deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)), "aliases"),
        ("#" * 300_000, "limit"),
        ("", "no settings"),
    ],
    ids=["nested", "circular", "aliases", "large", "empty"],
)
def test_input_past_a_limit_is_refused(study, text, expected):
    (study.root / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=expected):
        Study.open(study.root)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(study, encoding):
    path = study.root / "study.yaml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert Study.open(study.root).spec == study.spec


def test_values_that_yaml_would_take_for_numbers_stay_text(study):
    replace_text(study, "sponge]", "no, 010]")
    replace_text(study, "jitter_m: 0.02", "jitter_m: 1e-2")
    spec = Study.open(study.root).spec
    assert (spec.targets[2:], spec.scene.jitter_m) == (("no", "010"), 0.01)


def test_an_instruction_is_no_format_string(study):
    spec = edit(study, instruction="100% of the {object} } %s").spec
    assert spec.task_for(spec.held_out_cells[0]).instructions == ("100% of the tissue bag } %s",)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1200), st.integers(0, 30), st.text("{}[]:,-&*!|>'\"#?\n 1a\0é", max_size=6))
def test_any_damage_gives_a_study_or_an_input_error(study, start, length, insert):
    folder = study.root / "damaged"
    folder.mkdir(exist_ok=True)
    text = (study.root / "study.yaml").read_text()
    (folder / "study.yaml").write_text(text[:start] + insert + text[start + length :])
    with contextlib.suppress(InputError):
        assert Study.open(folder).plan().total > 0


@pytest.mark.parametrize(
    ("camera", "expected"),
    [
        ("left: {driver: vidoe, path: a.mp4}", "did you mean 'video'"),
        ("left: {driver: video, pth: a.mp4}", "line 3: unknown key 'pth'; did you mean 'path'"),
        ("left: {driver: video, path: a.mp4}", "a.mp4, which is missing"),
        ("left: {path: a.mp4}", "'driver' is missing"),
        ("2nd: {driver: twin, position_m: [1, 0, 1]}", "cannot name a ROS topic"),
    ],
)
def test_mistakes_in_a_rig_file(tmp_path, camera, expected):
    (tmp_path / "rig.yaml").write_text(f"arm: {{driver: twin}}\ncameras:\n  {camera}\n")
    with pytest.raises(InputError, match=expected):
        load_rig(str(tmp_path / "rig.yaml"))
