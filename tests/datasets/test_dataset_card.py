import json
import re
import shutil

import h5py
import pytest
import yaml
from helpers import FIXTURE, add_still_demo, edit
from markdown_it import MarkdownIt

from robot_stack.datasets.study import Study

pytestmark = pytest.mark.heavy

COLOURS = {"left": 50, "right": 150}


@pytest.fixture
def card(cli, tmp_path):
    """Exports a study, and gives the card's front matter and its text as the Hub renders it."""

    def card(study, *options, kind="lerobot-v3"):
        done = cli("export", study.root, tmp_path / "out", "--format", kind, "--jobs", 1, *options)
        assert done.status == 0, done.err
        _, front, text = (tmp_path / "out" / "README.md").read_text().split("---\n", 2)
        return yaml.safe_load(front), MarkdownIt().enable(["table", "strikethrough"]).render(text)

    return card


def rows(page, title):
    table = page.split(f"<h2>{title}</h2>")[1].split("</table>")[0]
    return [re.findall(r"<td[^>]*>(.*)</td>", row) for row in table.split("<tr>")[2:]]


@pytest.mark.parametrize("kind", ["lerobot", "lerobot-v3"])
def test_the_card_finds_the_data_and_its_upload_has_the_tag_that_lerobot_loads(card, tmp_path, kind):
    front, page = card(Study.open(shutil.copytree(FIXTURE, tmp_path / "study")), kind=kind)
    assert (front["task_categories"], "LeRobot" in front["tags"]) == (["robotics"], True)
    assert len(list((tmp_path / "out").glob(front["configs"][0]["data_files"]))) == 2
    version = json.loads((tmp_path / "out" / "meta" / "info.json").read_text())["codebase_version"]
    assert re.search(rf"hf upload .* --repo-type dataset .*\n.*create_tag\(.* tag='{version}'", page)
    assert ["Recorded on", "a simulated PIPER"] in rows(page, "Contents")


@pytest.mark.parametrize(
    ("options", "counts", "nmi", "is_shortcut"),
    [
        ((), ["6", "6", "0", "0"], "1.000", True),
        (("--views", "all", "--include-held-out"), ["6", "6", "6", "6"], "0.000", False),
        (("--only", "viewpoint=left"), ["6", "0", "0", "0"], "0.000", False),
    ],
)
def test_the_coverage_and_the_audit_are_of_what_was_exported(card, study, options, counts, nmi, is_shortcut):
    for cell in [*study.spec.base_cells] * 6:
        add_still_demo(study, cell, f"lift the {cell['object']}", {cell["viewpoint"]: 50} | COLOURS)
    study = edit(study, images={"main": "{viewpoint}"})
    _, page = card(study, *options)
    assert [row[-1] for row in rows(page, "Coverage")] == counts
    assert ["object", "viewpoint", nmi] in [row[:3] for row in rows(page, "Audit")]
    assert ("The left camera always means tissue bag" in page) == is_shortcut


def test_users_text_stays_text(card, study):
    words = "---\nlicense: mit\n---\n<img src=x> | *a* [b](c) `d` ~~e~~ {version}"
    add_still_demo(study, next(iter(study.spec.base_cells)), words, COLOURS)
    front, page = card(study)
    shown = words.replace("\n", " ").replace("<", "&lt;").replace(">", "&gt;")
    assert (rows(page, "Instructions"), "license" in front) == ([[shown, "1"]], False)


def test_operators_are_audited_but_not_named(card, study):
    for cell in [*study.spec.base_cells] * 6:
        add_still_demo(study, cell, "lift it", COLOURS)
    for episode in study.store.demos():
        info = episode.info.model_copy(update={"operator": f"grace{len(episode.info.tags['object'])}"})
        with h5py.File(episode.path, "r+") as file:
            file.attrs["info"] = info.model_dump_json()
            del file.attrs["info_crc32"]
    _, page = card(study)
    assert ("operator 1 always means tissue bag" in page, "grace" in page) == (True, False)
