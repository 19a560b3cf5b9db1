"""A policy must not gain by failing, and the report's p-value must fit how the run ended."""

import csv
import io
import random
from dataclasses import replace

import pytest

from robot_stack.analysis.metrics import trials
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.comparisons import compare
from robot_stack.analysis.metrics.rows import DID_NOTHING, Row, Voided
from robot_stack.analysis.report import formats
from robot_stack.analysis.report.latex import as_latex
from robot_stack.analysis.report.tables import VOID_MARK, tables_of
from robot_stack.design.suite import Grade

SCENES = 20


def row(policy, scene, success, **details):
    usual = {"instruction": "lift it", "grade": Grade(1, True), "spl": float(success), "planned": SCENES}
    usual |= {"final_distance_m": 0.01 if success else 0.25, "length_s": 5.0}
    return Row(f"{policy}{scene}", policy, success, True, 0.0, f"#{scene}", **usual | details)


def two_equal_policies(seed, hiding):
    """`sly` turns this share of its failures into voids, which are run again."""
    chance, rows, voids = random.Random(seed).random, [], []
    for scene in range(SCENES):
        rows.append(row("honest", scene, chance() < 0.4))
        while not (success := chance() < 0.4) and chance() < hiding:
            void = row("sly", scene, False, void=True, spl=None)
            voids.append(Voided(void.id, "sly", "its server crashed", replace(void, shortcut=None)))
        rows.append(row("sly", scene, success))
    return Assessment(rows, voids, list(trials.void_caveats(voids)), {"honest": [], "sly": []}, {})


@pytest.mark.parametrize("hiding", [0.5, 1.0])
def test_a_policy_that_crashes_when_losing_is_never_favoured_without_a_caution(hiding):
    wrongly_settled = 0
    for seed in range(200):
        found = two_equal_policies(seed, hiding)
        for table in tables_of(found).values():
            own = [cells for cells in table.rows if "sly" in cells[: table.labels]]
            assert all(any("void" in cell and VOID_MARK in cell for cell in cells) for cells in own)
            figures = [cell for cells in own for cell in cells[table.labels :] if "." in cell]
            assert all(VOID_MARK in cell for cell in figures)
            assert "Caution" in table.note
        (comparison,) = found.comparisons
        wrongly_settled += comparison.is_significant or comparison.may_stop
    assert wrongly_settled <= 0.05 * 200


def test_a_policy_that_freezes_on_its_way_to_the_decoy_has_a_caution_beside_its_degree():
    rows = [
        replace(row(name, scene, scene % 2 == 0), shortcut=when_losing if scene % 2 else 0.0)
        for name, when_losing in (("honest", 1.0), ("sly", DID_NOTHING))
        for scene in range(SCENES)
    ]
    tables = tables_of(Assessment(rows, [], [], {}, {}))
    for table in (tables["results"], tables["grades"], tables["instructions"]):
        column = table.headings.index("Shortcut degree ↓")
        assert [cells[column].split()[0] for cells in table.rows] == ["0.50", "0.00‡"]
        assert "‡ Caution" in table.note
    assert [cells[3] for cells in tables["motion"].rows] == ["13.0", "13.0‡"]
    assert as_latex(tables.values(), []).isascii()


def test_every_file_has_the_voids_and_the_table_of_trials_reads_back(tmp_path):
    found = two_equal_policies(0, 1.0)
    sly, voids = found.policies["sly"].ood, len(found.voided)
    assert (sly.success, sly.n_voided, sly.success_with_voids) == (1.0, voids, SCENES / (SCENES + voids))
    results = list(csv.DictReader(io.StringIO(formats.results_csv(found).decode("utf-8-sig"))))
    assert (results[2]["n_voided"], float(results[2]["success_with_voids"])) == (
        str(voids),
        sly.success_with_voids,
    )
    for write in (formats.as_markdown, as_latex):
        assert f"{sly.success_with_voids:.2f} with" in write(tables_of(found).values(), []).decode()
    (tmp_path / "trials.csv").write_bytes(formats.trials_csv(found))
    again = Assessment.of_table(tmp_path / "trials.csv")
    assert again.policies["sly"].ood.success_with_voids == sly.success_with_voids
    assert again.comparisons[0].with_voids.p == found.comparisons[0].with_voids.p


def test_a_policy_with_nothing_but_voids_is_in_the_tables(tmp_path):
    (tmp_path / "t.csv").write_text("policy,success,ood\na,yes,yes\nb,n/a,\nb,n/a,no\n")
    rows = tables_of(Assessment.of_table(tmp_path / "t.csv"))["results"].rows
    assert rows[1] == ["b", *["n/a† (0.00 with 1 void as failed)"] * 2, "2"]


@pytest.mark.parametrize(
    ("planned", "test"),
    [([8] * 8, "paired"), ([20] * 8, "anytime"), ([4] * 4 + [8] * 4, "anytime"), ([None] * 8, "anytime")],
    ids=["as planned", "stopped early", "extended", "not stored"],
)
def test_the_p_value_fits_how_the_run_ended(planned, test):
    policies = {
        name: [row(name, scene, name == "a", planned=each) for scene, each in enumerate(planned)]
        for name in "ab"
    }
    (found,) = compare(policies)
    assert (found.test, found.p) == (test, pytest.approx({"paired": 2 / 2**8, "anytime": 9 / 2**8}[test]))


def test_an_unpaired_lead_that_reverses_with_the_voids_is_not_significant(tmp_path):
    lines = ["sly,yes"] * 20 + ["sly,n/a"] * 200 + ["honest,yes", "honest,no"] * 20
    (tmp_path / "t.csv").write_text("\n".join(["policy,success", *lines]))
    (found,) = Assessment.of_table(tmp_path / "t.csv").comparisons
    assert (found.p < 0.05, found.with_voids.p < 0.05, found.is_significant) == (True, True, False)
