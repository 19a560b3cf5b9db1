import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import edit
from scipy.stats import binom, fisher_exact

from robot_stack.analysis.audit import unplanned_factors
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.summary import Audit
from robot_stack.design import significance
from robot_stack.design.columns import Column, TagColumns


@pytest.fixture
def audit(cli, tmp_path):
    def run(text, *flags):
        (tmp_path / "demos.csv").write_text(text)
        result = cli("audit", tmp_path / "demos.csv", "--json", *flags)
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


def test_the_confounded_plan_is_put_into_words(cli, study):
    found = json.loads(cli("audit", study.root, "--json").out)
    (pair,), (finding,) = found["pairs"], found["findings"]
    assert (pair["nmi"], pair["components"], pair["accuracy"], pair["baseline"], pair["alarm"]) == (
        1,
        2,
        1,
        0.5,
        True,
    )
    assert finding["severity"] == "shortcut"
    assert finding["text"].startswith(
        "The left camera always means tissue bag, and the right camera always means"
    )


def test_a_few_demos_raise_no_alarm(audit):
    found = audit("object,view\nA,left\nB,right\nA,left\nB,right\n", "--task", "object", "--nuisance", "view")
    assert (found["pairs"][0]["nmi"], [each["severity"] for each in found["findings"]]) == (1, ["unsure"])


def test_a_shortcut_that_only_the_nuisances_together_give_is_found(audit):
    rows = "".join(
        f"{'AB'[view ^ background]},{view},{background}\n"
        for view, background in itertools.product((0, 1), repeat=2)
    )
    found = audit(
        "object,view,background\n" + rows * 10,
        "--task",
        "object",
        "--nuisance",
        "view",
        "--nuisance",
        "background",
    )
    assert ([each["nmi"] for each in found["pairs"]], found["joint"][0]["accuracy"]) == ([0, 0], 1)
    assert [each["nuisance"] for each in found["findings"]] == ["view + background"]


def test_findings_come_worst_first_and_a_tables_operator_is_checked_unasked(audit):
    rows = "A,left,ann,x\n" * 16 + "A,right,ann,y\n" * 4 + "B,right,bo,x\n" * 16 + "B,left,bo,y\n" * 4
    found = audit("object,view,Operator,light\n" + rows, "--task", "object", "--nuisance", "view")
    assert [(each["severity"], each["nuisance"]) for each in found["findings"]] == [
        ("shortcut", "operator"),
        ("leaning", "view"),
    ]
    assert "means A in 80% of its demos, against 50% of all" in found["findings"][1]["text"]


def test_sub_datasets_get_entropies_and_both_propositions(audit):
    rows = "A,left,one\nC,left,one\nB,right,two\nC,right,two\n" * 20
    found = audit("object,view,lab\n" + rows, "--task", "object", "--nuisance", "view", "--by", "lab")
    assert found["subsets"][0] == {"name": "one", "demos": 40, "entropy_bits": {"object": 1, "view": 0}}
    (both,) = found["propositions"]
    assert (both["nmi"], both["proposition_3_1"], both["proposition_3_2"]) == (pytest.approx(0.4), None, 0.6)


def test_the_forms_of_a_table_give_one_result(audit, cli, tmp_path):
    flags = ("--task", "object", "--nuisance", "light", "--json")
    clean = audit("object,light\n" + "café,0.5\ntea,1.5\n" * 9 + "tea,0.5\n", *flags)["pairs"]
    messy = "Demos of May\r\n\r\nObject ; LIGHT\r\n" + "café;0,5\r\n tea ;1,5\r\n;\r\n" * 9 + "TEA;0,5\r\n"
    for encoding in ("cp1252", "utf-8-sig", "utf-16"):
        (tmp_path / "messy.csv").write_bytes(messy.encode(encoding))
        assert json.loads(cli("audit", tmp_path / "messy.csv", *flags).out)["pairs"] == clean
    assert "has Object, LIGHT" in cli("audit", tmp_path / "messy.csv").err


def test_the_p_value_is_that_of_fishers_exact_test():
    tasks, nuisances = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [13, 7, 7, 13])
    found = [significance.p_value(tasks, nuisances, 1, np.random.default_rng(seed)) for seed in range(40)]
    assert np.median(found) == pytest.approx(fisher_exact([[13, 7], [7, 13]]).pvalue, rel=0.15)


def test_independent_tags_raise_an_alarm_no_more_often_than_the_level():
    def alarms(seed):
        random = np.random.default_rng(seed)
        rows = random.choice([6, 20, 80])
        columns = {
            name: Column.of(random.choice(list("abcd")[: random.integers(2, 5)], rows).tolist())
            for name in "txy"
        }
        return any(
            each.alarm
            for each in Audit.of(Source(TagColumns(columns, ["t"], ["x", "y"]), "table")).associations
        )

    assert sum(map(alarms, range(200))) <= binom.ppf(0.99, 200, significance.LEVEL)


def test_what_nobody_planned_is_checked(trained):
    template, random = trained.store.kept()[0].recorded, np.random.default_rng(0)
    tasks = ["a"] * 20 + ["b"] * 20

    def alarms(**differing):
        demos = [
            replace(
                template,
                unix_ns=row % 20 * 2 + row // 20,
                start=tuple(random.normal(0, 0.05, 7) * ([1] * 6 + [0])),
            )
            for row in range(40)
        ]
        demos = [
            replace(each, **{key: value(row) for key, value in differing.items()})
            for row, each in enumerate(demos)
        ]
        source = Source(
            TagColumns({"task": Column.of(tasks)}, ["task"], []),
            "recorded",
            unplanned_factors.of_entries(demos, 2),
        )
        return [each.association.check.nuisance for each in Audit.of(source).findings]

    assert alarms() == []
    assert alarms(unix_ns=lambda row: row) == ["order of collection"]
    assert alarms(unix_ns=lambda row: row, source=lambda row: "an import") == []
    assert alarms(session=tasks.__getitem__) == ["session"]
    assert alarms(operator=tasks.__getitem__) == ["operator"]
    assert alarms(objects=lambda row: (tasks[row],)) == ["objects on the table"]
    assert alarms(start=lambda row: (0.3 * (row < 20), *random.normal(0, 0.03, 5), 0)) == ["start pose"]


@pytest.mark.parametrize("by", ["session", "sitting"])
def test_a_session_keeps_its_released_name_in_json_and_in_by(cli, trained, by):
    found = json.loads(cli("audit", trained.root, "--json", "--by", by).out)
    assert "sitting" in [each["nuisance"] for each in found["unplanned"]]
    assert found["subsets"][0]["name"] == f"{by} 1"
    text = cli("audit", trained.root).out.partition("Report:")[0].replace(str(trained.root), "")
    assert ("session" in text, "sitting" in text) == (True, False)


def test_a_studys_audit_follows_its_log_and_writes_a_page_in_which_text_stays_text(cli, trained):
    factors = trained.spec.model_dump(mode="json")["factors"]
    factors["object"]["values"][2] = "<script>x"
    edit(trained, factors=factors)
    cli("episodes", "retag", trained.root, 0, 1, "--tag", "object=<script>x")
    found = json.loads(cli("audit", trained.root, "--json", "--by", "role").out)
    assert (found["pairs"][0]["components"], len(found["unplanned"])) == (1, 5)
    assert [each["name"] for each in found["subsets"]] == ["unplanned", "base"]
    page = (trained.paths.reports / "audit.html").read_text()
    assert ("<script>" in page, "&lt;script&gt;x</text>" in page, 'id="coverage"' in page) == (
        False,
        True,
        True,
    )


def test_a_small_fragment_and_a_thin_bridge_are_shortcuts_in_a_large_table(audit):
    flags = ("--task", "o", "--nuisance", "v")
    (found,) = audit("o,v\n" + "A,l\nA,r\nB,l\nB,r\n" * 10_000 + "C,top\n" * 12, *flags)["findings"]
    assert (found["severity"], found["text"].startswith("The v top always means C")) == ("shortcut", True)
    assert audit("o,v\n" + "A,l\nB,r\n" * 2000 + "A,r\n" * 5, *flags)["findings"][0]["severity"] == "shortcut"
    assert "like an id" in audit("o,v\n" + "".join(f"{n % 2},{n}\n" for n in range(30)), *flags)["notes"][0]
