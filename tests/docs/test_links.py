import re

from helpers import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_in_the_manual_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in anchors(path)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def test_every_page_that_the_source_names_exists():
    files = [
        *ROOT.glob("robot_stack/**/*.py"),
        *ROOT.glob("robot_stack/**/*.yaml"),
        *ROOT.glob("calibration/*.yaml"),
    ]
    named = {
        (path.name, page) for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())
    }
    assert len(named) > 5
    assert [each for each in named if not (ROOT / each[1]).exists()] == []
