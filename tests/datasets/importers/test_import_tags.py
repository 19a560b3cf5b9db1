import pytest
from foreign import aloha
from importing import SAY, episodes

from robot_stack.datasets.study import Study


@pytest.fixture
def tagged(source, tmp_path):
    """Episodes 0 and 7, and the options that give them a table."""
    for number in (0, 7):
        aloha(source / f"episode_{number}.hdf5", number)

    def tagged(text):
        (tmp_path / "tags.csv").write_text(text)
        return source, "--tags", tmp_path / "tags.csv"

    return tagged


def test_a_table_starts_a_study(run, tagged, root):
    table = tagged(
        "Episode;Object;Room;instruction\n7;cup;;take the cup\nepisode_0.hdf5;pen;hall;take the pen\n"
    )
    assert "object (task)" in run(*table, "--tag", "room=lab").err
    assert [(each.info.tags, each.info.instruction) for each in episodes(root)] == [
        ({"object": "pen", "room": "hall"}, "take the pen"),
        ({"object": "cup", "room": "lab"}, "take the cup"),
    ]
    assert Study.open(root).design.names("nuisance") == ["room"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0,cup\n1,pen", "line 3: no episode is '1'"),
        ("0,cup", "no row for episode_7"),
        ("0,cup\n7,pen\nepisode_7,cup", "also on line 3"),
        ("0,cup\n7,", "no value for the factor 'object'"),
    ],
)
def test_a_table_must_fit_the_source(refused, tagged, rows, expected):
    assert expected in refused(*tagged(f"episode,object\n{rows}\n"), *SAY)


def test_a_number_that_two_folders_have_is_not_guessed_at(refused, tagged, source):
    aloha(source / "pens/episode_0.hdf5", 3)
    assert "fits both" in refused(*tagged("episode,object\n0,cup\n"), *SAY)


def test_a_planned_study_gives_its_spellings_and_instruction(run, tagged, root):
    study = Study.create(root)
    table = tagged("episode,object,remark\n0,Tissue Bag,fine\n7,TISSUE_BAG,\n")
    assert "no value for the factor 'viewpoint'" in run(*table).err
    assert "did you mean 'left'?" in run(*table, "--tag", "viewpoint=lft").err
    assert "A new one goes in" in run(*table, "--tag", "room=lab").err
    assert "passed over remark" in run(*table, "--tag", "Viewpoint=Left").err
    first, second = (each.info for each in study.store.demos())
    assert first.tags == second.tags == {"object": "tissue_bag", "viewpoint": "left"}
    assert (first.index, second.index, first.instruction) == (0, 1, study.spec.instruction_for(first.slot))
