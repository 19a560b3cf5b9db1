"""In these demos only the base turns, and a scripted policy answers with one angle of it."""

import json
import math
import re
import shutil
import uuid

import numpy as np
import pytest
import yaml
from helpers import FIXTURE, edit, manifest_for, replace_text
from standard_arm import HOME, tool_pose

from robot_stack.analysis.probe import plan_probe, probe_policy
from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.info import EpisodeInfo
from robot_stack.datasets.renaming import rename
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.policies.serving.server import serving
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import Frame, JointSample

pytestmark = pytest.mark.heavy

TURN_RAD = 0.4
APART_MM = 2000 * math.hypot(*tool_pose(HOME)[:2, 3]) * math.sin(TURN_RAD)
RED = {"left": 200, "right": 50, "wrist": 120}
TISSUE = {"object": "tissue_bag", "viewpoint": "left"}
SNACK = {"object": "snack_bag", "viewpoint": "right"}


def turned(share):
    return np.append(share * TURN_RAD, HOME[1:])


def record(study, tags, *, cameras=("left", "right"), idle=0, grasps=True, **changes):
    """The gripper closes 12 steps after `idle`. An image's red tells its camera, and its green the step."""
    side = 1 if tags.get("viewpoint", "left") == "left" else -1
    info = {
        "id": uuid.uuid4().hex,
        "tags": tags,
        "index": sum(entry.tags == tags for entry in study.store.kept()),
        "instruction": f"put the {tags.get('object', '').replace('_', ' ')} on the plate",
        "camera": tags.get("viewpoint", "left"),
        "outcome": "success",
        "scene": None,
        "session": "one",
        "operator": "script",
        "robot": "piper",
        "columns": JOINT_NAMES,
        "calibration": {},
        "clock": "nominal",
        "anchor_stamp_ns": 0,
        "anchor_unix_ns": 0,
    }
    with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
        for step in range(idle + 15):
            stamp_ns, joints = step * 10**8, turned(side * np.clip((step - idle) / 12, 0, 1))
            joints[6] *= not (grasps and step >= idle + 12)
            writer.add_state(JointSample(stamp_ns, joints), stamp_ns)
            writer.add_command(JointSample(stamp_ns, joints), stamp_ns)
            for camera in cameras:
                jpeg = encode_jpeg(np.full((16, 16, 3), (RED[camera], 5 * step, 0), np.uint8))
                writer.add_frame(camera, Frame(stamp_ns, step, jpeg), stamp_ns)
        return study.store.add_recording(writer, EpisodeInfo(**info | changes))


def with_demos(study, cells=(TISSUE, SNACK), **how):
    for tags in cells:
        record(study, tags, **how)
    return study


def imported(root, **content):
    factors = {"object": {"kind": "task"}, "viewpoint": {"kind": "nuisance"}}
    (root / "study.yaml").write_text(yaml.safe_dump({"factors": factors} | content, sort_keys=False))
    return Study.open(root)


def by_words(observation):
    return 1 if "tissue" in observation.instruction else -1


def by_view(observation):
    return 1 if observation.images["main"][..., 0].mean() > 128 else -1


class Scripted:
    def __init__(self, choose, **changes):
        self.manifest, self.shown, self._choose = manifest_for(**changes), [], choose

    def reset(self):
        pass

    def infer(self, observation):
        self.shown.append(observation)
        return np.array([turned(share) for share in np.broadcast_to(self._choose(observation), 16)])


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    return with_demos(Study.create(tmp_path_factory.mktemp("probe")), [TISSUE, SNACK] * 2)


@pytest.fixture(scope="module")
def plan(confounded):
    return plan_probe(confounded.store)


@pytest.mark.parametrize(
    ("choose", "figure", "effects_mm"),
    [
        (by_words, 0, {"object": APART_MM, "viewpoint": 0}),
        (by_view, 1, {"viewpoint": APART_MM, "object": 0}),
    ],
)
def test_the_factor_that_a_policy_follows_ranks_first(plan, choose, figure, effects_mm):
    result = probe_policy(Scripted(choose), plan)
    assert (result.figure, result.noise_floor_mm, list(result.effects_mm)) == (figure, 0, list(effects_mm))
    assert result.effects_mm == pytest.approx(effects_mm)
    assert ("may be blind" in (result.note or "")) == (choose is by_words)


def test_a_policy_that_weighs_both_gets_the_weight_of_the_view(plan):
    policy = Scripted(lambda seen: 0.25 * by_view(seen) + 0.75 * by_words(seen))
    assert probe_policy(policy, plan).figure == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize(
    "choose",
    [lambda seen: 0, lambda seen: np.sign(seen.state[0]), lambda seen: 0.01 * by_view(seen)],
    ids=["still", "follows its joints", "twitches"],
)
def test_a_policy_that_reacts_to_nothing_has_no_figure(plan, choose):
    result = probe_policy(Scripted(choose), plan)
    assert (result.figure, "neither the view nor the instruction" in result.note) == (None, True)


def test_noise_is_not_taken_for_a_reaction(plan):
    random = np.random.default_rng(0)
    tosses_a_coin = probe_policy(Scripted(lambda seen: random.choice([-1, 1])), plan)
    trembles = probe_policy(Scripted(lambda seen: by_words(seen) + random.normal(0, 0.2, 16)), plan)
    assert tosses_a_coin.figure is None
    assert trembles.shifts_mm["viewpoint"].mean() > 20
    assert trembles.figure == pytest.approx(0, abs=0.05)  # Without the floor, it would be over 0.1.


def test_a_shortcut_shows_though_the_joints_take_over_later(plan):
    policy = Scripted(lambda seen: by_view(seen) if abs(seen.state[0]) < 0.1 else np.sign(seen.state[0]))
    result = probe_policy(policy, plan)
    assert result.figure == 1
    assert result.shifts_mm["viewpoint"].mean(axis=0) == pytest.approx([APART_MM, APART_MM, 0, 0])


@pytest.mark.parametrize(("rate_hz", "figure"), [(10, 0), (30, 4 / 16)])
def test_a_path_counts_as_far_as_the_grasp_at_the_policys_own_rate(plan, rate_hz, figure):
    policy = Scripted(lambda seen: [by_words(seen)] * 12 + [by_view(seen)] * 4, rate_hz=rate_hz)
    assert probe_policy(policy, plan).figure == pytest.approx(figure)


def test_each_request_swaps_one_thing_at_the_same_instant_after_the_waiting(study):
    policy = Scripted(by_words)
    probe_policy(policy, plan_probe(with_demos(study, idle=20, cameras=RED).store))
    steps = [round(seen.images["main"][..., 1].mean() / 5) for seen in policy.shown[:16]]
    assert steps == np.repeat([18, 20, 23, 25], 4).tolist()
    last = policy.shown[12:16]
    assert [(by_words(seen), by_view(seen)) for seen in last] == [(1, 1), (1, 1), (-1, 1), (1, -1)]
    assert all(np.array_equal(seen.state, turned(5 / 12)) for seen in last)
    assert {round(seen.images["main"][..., 0].mean(), -1) for seen in policy.shown} == {
        RED["left"],
        RED["right"],
    }


def test_requests_are_bounded_and_shared_among_the_base_cells(study, monkeypatch):
    monkeypatch.setattr("robot_stack.analysis.probe.plan._MAX_REQUESTS", 70)
    bridge = {"object": "sponge", "viewpoint": "left"}
    plan, policy = plan_probe(with_demos(study, [bridge, *[TISSUE] * 4, SNACK]).store), Scripted(by_view)
    probe_policy(policy, plan)
    assert len(policy.shown) == plan.requests == 64
    assert [case.demo.info.tags for case in plan.cases] == [TISSUE, SNACK, TISSUE, TISSUE]
    assert not any("sponge" in seen.instruction for seen in policy.shown)


def test_a_second_task_factor_is_ranked_but_does_not_dilute_the_figure(study):
    cells = [TISSUE | {"pace": "slowly"}, SNACK | {"pace": "quickly"}]
    factors = study.spec.model_dump(mode="json")["factors"]
    study = edit(
        study,
        factors=factors | {"pace": {"kind": "task", "values": ["slowly", "quickly"]}},
        instruction="take the {object} {pace}",
        cells=[{"factors": cell, "count": 1} for cell in cells],
        held_out=[],
    )
    for cell in cells:
        record(study, cell, instruction=study.spec.task_for(cell).instructions[0])
    policy = Scripted(lambda seen: by_view(seen) + 0.5 * ("slowly" in seen.instruction))
    result = probe_policy(policy, plan_probe(study.store))
    assert (list(result.effects_mm), result.figure) == (["viewpoint", "pace", "object"], 1)


def test_a_background_and_an_absent_object_are_cautions(tmp_path):
    study = Study.create(tmp_path, "object-background")
    plan = plan_probe(with_demos(study, map(dict, study.spec.base_cells)).store)
    screening, background, absent = plan.cautions
    assert (plan.factors, list(plan.not_swapped)) == (["object", "viewpoint"], ["background"])
    assert ("screening aid" in screening, "background" in background, "not there" in absent) == (True,) * 3


def test_imported_demos_swap_to_each_others_instructions(tmp_path):
    study, policy = imported(tmp_path, camera_factor="viewpoint"), Scripted(by_words)
    record(study, TISSUE, instruction="Tissues, or one tissue")
    record(study, SNACK, instruction="Crisps!")
    record(study, SNACK, instruction="Crisps!", cameras=["right"])
    plan = plan_probe(study.store)
    assert (probe_policy(policy, plan).figure, len(plan.cases)) == (0, 2)
    assert {seen.instruction for seen in policy.shown} == {"Tissues, or one tissue", "Crisps!"}


@pytest.mark.parametrize(
    ("content", "reason"), [({}, "names it as camera_factor"), ({"camera_factor": "viewpoint"}, "lack")]
)
def test_with_one_camera_there_is_a_ranking_but_no_figure(tmp_path, content, reason):
    study = imported(tmp_path, **content)
    for tags in (TISSUE, SNACK):
        record(study, tags, cameras=[tags["viewpoint"]])
    plan = plan_probe(study.store)
    result = probe_policy(Scripted(by_words), plan)
    assert (result.figure, result.effects_mm) == (None, {"object": pytest.approx(APART_MM)})
    assert (reason in plan.not_swapped["viewpoint"], "a swap of both" in result.note) == (True, True)


@pytest.mark.parametrize(
    ("cells", "how", "expected"),
    [
        ([], {}, "no demos to probe with"),
        ([TISSUE], {}, "No factor can be swapped"),
        ([TISSUE, SNACK], {"robot": "other"}, "not known to be from a PIPER"),
        ([TISSUE, SNACK], {"camera": "", "cameras": []}, "has no images"),
    ],
)
def test_demos_that_cannot_be_probed_are_refused(tmp_path, cells, how, expected):
    with pytest.raises(InputError, match=expected):
        plan_probe(with_demos(imported(tmp_path, camera_factor="viewpoint"), cells, **how).store)


def test_pick_and_place_demos_that_never_grasp_are_refused(study):
    with pytest.raises(InputError, match="no approach to probe"):
        plan_probe(with_demos(study, grasps=False).store)


def test_only_the_slot_that_a_factor_chooses_is_swapped(study):
    study = with_demos(edit(study, images={"wrist": "wrist", "scene": "{viewpoint}"}), cameras=RED)
    plan = plan_probe(study.store)
    both = Scripted(lambda seen: 0, images=["observation/wrist_image", "observation/scene_image"])
    assert probe_policy(both, plan).unseen is None
    reds = [[round(image[..., 0].mean(), -1) for image in seen.images.values()] for seen in both.shown[:4]]
    assert reds == [[RED["wrist"], RED["left"]]] * 3 + [[RED["wrist"], RED["right"]]]
    assert "does not see the camera chosen by viewpoint" in probe_policy(Scripted(by_view), plan).unseen


@pytest.mark.parametrize(("word", "rephrasing_mm"), [("drawer", 0), ("top", APART_MM / 2)])
def test_a_labs_own_tasks_are_swapped_and_rephrased_though_they_never_grasp(
    cli, tmp_path, word, rephrasing_mm
):
    study = edit(
        Study.create(tmp_path, "custom"),
        images={"main": "left", "wrist": "wrist"},
        camera_positions={"left": "tripod"},
    )
    for cell in study.spec.base_cells:
        for instruction in study.spec.task_for(cell).instructions:
            record(study, dict(cell), cameras=RED, grasps=False, instruction=instruction)
    with serving(Scripted(lambda seen: 1 if word in seen.instruction else -1)) as url:
        line = ("probe", study.root, "--policy", f"mine={url}")
        text, found = cli(*line).out, json.loads(cli(*line, "--json").out)
    result = found["policies"]["mine"]
    assert (result["figure"], result["rephrasing_mm"]) == (None, pytest.approx(rephrasing_mm))
    assert result["factors"][0]["effect_mm"] == pytest.approx(APART_MM - rephrasing_mm)
    assert "where the camera left stands" in found["not_swapped"]["tripod"]
    assert (text.count("does not see"), re.search(r"plate|spot|object|target", text)) == (1, None)


def test_the_command_probes_servers_and_draws_them(cli, tmp_path):
    study = with_demos(imported(tmp_path, camera_factor="viewpoint"))
    with serving(Scripted(by_view)) as biased, serving(Scripted(lambda seen: 0)) as still:
        line = ("probe", study.root, "--policy", f"biased={biased}", "--policy", f"still={still}")
        found = json.loads(cli(*line, "--json").out)
    assert [each["figure"] for each in found["policies"].values()] == [1, None]
    assert found["policies"]["biased"]["factors"][0] == {
        "factor": "viewpoint",
        "kind": "nuisance",
        "effect_mm": pytest.approx(APART_MM),
        "shifts_mm": pytest.approx([APART_MM] * 4),
    }
    assert found["episodes"] == [demo.info.id for demo in study.store.demos()]
    assert (study.paths.reports / "probe.png").read_bytes().startswith(b"\x89PNG")


def test_a_bare_name_is_a_checkpoint_of_the_study(cli, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    result = cli("probe", study.root, "--policy", "tiny")
    assert (result.status, "screening aid" in result.out) == (0, True)
    assert re.search(r"^tiny .*viewpoint \d+ mm", result.out, re.MULTILINE)


def test_every_server_is_checked_before_the_first_is_asked(cli, confounded):
    sound = Scripted(by_words)
    with serving(sound) as first, serving(Scripted(by_words, conventions={"actions": "delta"})) as second:
        result = cli("probe", confounded.root, "--policy", f"a={first}", "--policy", f"b={second}")
    assert (result.status, result.err.count("\n"), "'b'" in result.err, sound.shown) == (2, 1, True, [])


def test_a_policy_from_before_a_rename_is_asked_in_its_own_words(tmp_path):
    study = with_demos(Study.create(tmp_path))
    policy = Scripted(by_words, cells=manifest_for(study).cells)
    rename(study, "object", "tissue_bag", "wipes")
    replace_text(study, "tissue_bag", "wipes")
    assert probe_policy(policy, plan_probe(Study.open(tmp_path).store)).figure == pytest.approx(0, abs=0.005)
