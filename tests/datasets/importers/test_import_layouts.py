import json

import cv2
import h5py
import numpy as np
import pytest
from foreign import STEPS, aloha, lerobot_v3, robomimic
from importing import SAY, assert_holds, episodes, steps_of

from robot_stack.core.errors import InputError


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("colour", ["rgb", "bgr"])
def test_aloha_comes_in_true_colours(run, source, root, jpeg, colour):
    path = aloha(source / "episode_0.hdf5", colour=colour, jpeg=jpeg)
    result = run(path, *SAY, *(("--colour", "bgr") if colour == "bgr" else ()))
    (episode,) = episodes(root)
    assert_holds(episode, 0)
    assert (episode.info.camera, episode.info.robot) == ("cam_high", "other")
    assert all(f"Assumed {what}" in result.err for what in ("50 Hz", "the right arm", "that a policy sees"))
    assert ("gave RGB" in result.err) == (colour == "rgb")
    with h5py.File(path) as before, h5py.File(episode.path) as after:
        stored, kept = before["observations/images/cam_high"][0], after["cameras/cam_high/jpeg"][0]
        assert stored.tobytes().startswith(kept.tobytes()) == (jpeg and colour == "bgr")


@pytest.mark.parametrize(
    ("layout", "extra"),
    [
        ("cobot-magic", {"base_action": np.zeros((STEPS, 2))}),
        ("piper-aio", {"collect": [b"teleop"] * STEPS, "observations/eef_pose": np.zeros((STEPS, 14))}),
    ],
)
def test_agilex_layouts_have_their_own_rate_and_keep_their_depth(run, source, root, layout, extra):
    depth = {"observations/images_depth/cam_high": np.full((STEPS, 32, 48), 777, np.uint16)}
    run(aloha(source / "episode_0.hdf5", extra=extra | depth), *SAY)
    (episode,) = episodes(root)
    assert (episode.info.origin.layout, episode.info.origin.rate_hz) == (layout, 30)
    assert_holds(episode, 0)
    with h5py.File(episode.path) as file:
        assert cv2.imdecode(file["cameras/cam_high/depth_png"][-1], cv2.IMREAD_UNCHANGED)[0, 0] == 777


@pytest.mark.parametrize("libero", [False, True])
def test_robomimic_and_libero_come_in_order_and_upright(run, tmp_path, root, libero):
    run(robomimic(tmp_path / "demos.hdf5", 11, libero=libero), *SAY)
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)
    info = episode.info
    assert (info.origin.name, info.origin.robot, len(info.columns)) == ("demo_10", "Panda", 9)
    assert info.tags == {"instruction": "open the drawer" if libero else "lift it"}
    with pytest.raises(InputError, match="audited but not"):
        episode.check_piper("replayed")


@pytest.mark.parametrize("video", [True, False])
def test_lerobot_v3_episodes_get_their_own_part_of_a_shared_file(run, source, root, video):
    result = run(lerobot_v3(source, video=video), "--rate", 50)
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)
    assert [each.info.instruction for each in episodes(root)] == ["lift", "push", "lift"]
    assert "says 30 Hz, so --rate is not used" in result.err


def test_missing_videos_leave_episodes_to_audit_that_do_not_come_twice(run, cli, source, root, tmp_path):
    videos = (lerobot_v3(source) / "videos").rename(tmp_path / "videos")
    assert "are missing" in run(source, "--tag", "room=lab").err
    assert [each.info.camera for each in episodes(root)] == [""] * 3
    assert cli("audit", root).status == 0
    videos.rename(source / "videos")
    assert json.loads(run(source, "--tag", "room=lab", "--json").out)["skipped"] == 3


def test_both_arms_are_kept_unless_only_one_ever_moves(run, cli, source, root, tmp_path):
    aloha(source / "episode_0.hdf5", 0, moving=["left"])
    aloha(source / "episode_1.hdf5", 1, moving=["right"])
    assert "Kept both arms" in cli("import", source, tmp_path / "both", *SAY).err
    assert [steps_of(each).actions.shape for each in episodes(tmp_path / "both")] == [(STEPS, 14)] * 2
    assert "the left arm is still" in run(source, *SAY, "--arm", "left").err
    assert_holds(episodes(root)[0], 0)
