"""Undoing a change by its id, and withdrawing a bridge."""

import json
import shutil

import pytest
from demos import add_demo
from helpers import FIXTURE

from robot_stack.analysis.metrics.trials import ratings
from robot_stack.core.errors import RobotStackError
from robot_stack.datasets import curation, log
from robot_stack.datasets.study import Study


@pytest.fixture
def released(tmp_path):
    """A study of the first release, which has a bridge of two demos."""
    return Study.open(shutil.copytree(FIXTURE, tmp_path / "released"))


def test_a_score_is_undone_whatever_came_after_it_and_an_edit_only_if_it_is_the_latest(released):
    trial = released.store.kept(released.paths.trials)[0].id
    slip, other = (log.Scored(episodes=(trial,), rater=name, scores=(1,)) for name in ("ann", "bo"))
    earlier, later = (log.Rejected(episodes=(each.id,)) for each in released.store.kept())
    for change in (slip, earlier, later, other):
        released.log.append(change)
    curation.undo_named(released, slip.id)
    assert list(ratings(released)[trial]) == ["bo"]
    for stale, message in ((slip, "no longer in force"), (earlier, "no longer the latest")):
        with pytest.raises(RobotStackError, match=message):
            curation.undo_named(released, stale.id)
    curation.undo_named(released, later.id)
    assert released.log.decisions().in_force == [earlier, other]


def test_bridges_are_withdrawn_latest_first_and_their_demos_stay(released, cli):
    (first,) = released.log.accepted_bridges()
    assert "--withdraw" in cli("bridge", released.root, "--budget", 6, "--apply").out
    add_demo(released, tags={"object": "sponge", "viewpoint": "left"})
    with pytest.raises(RobotStackError, match="no longer the latest"):
        curation.withdraw_bridge(released, first.id)
    assert "give it alone" in cli("bridge", released.root, "--withdraw", "--budget", 0).err
    assert "Withdrew the bridge of 6 demos" in cli("bridge", released.root, "--withdraw").out
    assert json.loads(cli("bridge", released.root, "--withdraw", "--json").out) == {"withdrawn": 2}
    assert released.plan().wanted == released.design.base_cells
    assert len(released.store.kept()) == 3
    assert "no accepted bridge" in cli("bridge", released.root, "--withdraw").err
    assert cli("verify", released.root).status == 0


def test_a_bridge_stays_while_a_demo_needs_its_new_value(study, cli):
    cli("bridge", study.root, "--new-value", "object=cup", "--apply")
    demo = add_demo(study, tags={"object": "cup", "viewpoint": "left"})
    assert "object=cup, which only this bridge brought" in cli("bridge", study.root, "--withdraw").err
    cli("episodes", "reject", study.root, demo)
    assert cli("bridge", study.root, "--withdraw").status == 0
    assert "cup" not in study.store.known_values()["object"]
