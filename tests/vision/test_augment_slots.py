"""New viewpoints in studies with several images, wrist cameras and tripod positions."""

import pytest
from helpers import edit

from robot_stack.core.errors import InputError
from robot_stack.core.progress import ignore
from robot_stack.core.workers import IN_PROCESS
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.datasets.verification import verify
from robot_stack.vision.augment.instructions import check_same_motion
from robot_stack.vision.augment.run import Scope, augment
from robot_stack.vision.augment.viewpoint import Viewpoints

pytestmark = pytest.mark.heavy


def add_view(study, method="auto", **options):
    done = augment(study, Viewpoints(study, method, **options), Scope(["0"], True), IN_PROCESS, ignore)
    return done.samples[0][0], study.store.demos()[-1]


def is_copied(source, made, camera):
    return list(made.jpegs(camera)) == list(source.jpegs(camera))


@pytest.mark.parametrize("method", ["auto", "plane"])
@pytest.mark.parametrize("slots", [("main", "wrist"), ("side", "main")])
def test_a_new_view_replaces_only_the_slot_that_the_factor_chooses(with_wrist, method, slots):
    study = edit(with_wrist, images=dict(zip(slots, ("{viewpoint}", "hand"), strict=True)))
    source, made = add_view(study, method)
    assert made.info.image_slots == dict(zip(slots, ("right", "hand"), strict=True))
    assert (is_copied(source, made, "hand"), is_copied(source, made, "right")) == (True, method == "auto")
    assert (list(made.info.calibration), list(made.info.wrist_calibration)) == (["right"], ["hand"])
    assert next(align(made, 10).images()).keys() == set(slots)
    assert verify(study, ignore).problems == []


def test_an_episode_made_before_a_slot_was_added_is_replaced_by_the_next_run(with_wrist):
    add_view(edit(with_wrist, images={"main": "{viewpoint}"}))
    study = edit(with_wrist, images=with_wrist.design.images)
    with pytest.raises(InputError, match="run `augment` again"):
        align(study.store.demos()[-1], 10)
    assert (add_view(study)[1].cameras(), len(study.store.kept())) == (["hand", "right"], 3)


def test_another_tripod_position_looks_like_another_camera_that_stands_there(cli, with_wrist):
    cli("episodes", "reject", with_wrist.root, 1)  # It would give a backdrop, which differs between the two.
    _, expected = add_view(with_wrist, "plane")
    images, moved = {"main": "left", "wrist": "hand"}, {"left": "viewpoint"}
    study = edit(with_wrist, images=images, camera_factor=None, camera_positions=moved)
    places = study.store.demos()[0].info.calibration
    source, made = add_view(study, calibration=lambda positions: {"left": places[positions["left"]]})
    assert (made.info.calibration, made.info.label) == ({"left": places["right"]}, "synthetic")
    assert made.info.camera_positions == {"left": "right"}
    assert (list(made.jpegs("left")), is_copied(source, made, "hand")) == (
        list(expected.jpegs("right")),
        True,
    )


def test_views_that_cannot_be_made_are_refused_with_a_fix(with_wrist):
    with pytest.raises(InputError, match="also replace the real one in the image side"):
        add_view(edit(with_wrist, images={"main": "{viewpoint}", "side": "right"}), "plane")
    with pytest.raises(InputError, match="no camera 'top'"):
        add_view(edit(with_wrist, images={"main": "{viewpoint}", "side": "top"}))
    factors = with_wrist.spec.model_dump(mode="json")["factors"]
    factors["viewpoint"]["values"].append("hand")
    with pytest.raises(InputError, match="hand is on the wrist"):
        add_view(edit(with_wrist, images={"main": "{viewpoint}"}, factors=factors), "plane")
    with pytest.raises(InputError, match="chooses or moves a camera"):
        add_view(edit(with_wrist, images={"main": "left"}, camera_factor=None))
    assert len(with_wrist.store.kept()) == 2


def test_a_labs_own_tasks_are_swapped_only_if_they_differ_in_an_objects_name_alone(tmp_path):
    study = Study.create(tmp_path / "study", "custom")
    drawer, towel = study.spec.base_cells
    with pytest.raises(InputError, match="drawer and towel differ in more than"):
        check_same_motion(study.spec, drawer, towel, "skill")
    check_same_motion(study.spec, drawer, towel, "lighting")
    tasks = [{"when": {"skill": name}, "instructions": [f"Touch the {name}"]} for name in ("drawer", "towel")]
    check_same_motion(edit(study, tasks=tasks).spec, drawer, towel, "skill")
