"""Tables of trials as people keep them."""

import pytest

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import InputError

ROWS = "a,success\na,fail\nb,success\nb,success\n"


@pytest.fixture
def assess(tmp_path):
    def assess(text, *columns):
        (tmp_path / "trials.csv").write_text(text, encoding="utf-8")
        return Assessment.of_table(tmp_path / "trials.csv", columns)

    return assess


def tallies(assessment, group="ood"):
    found = {name: getattr(each, group) for name, each in assessment.policies.items()}
    return {name: (each.successes, each.n) for name, each in found.items()}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("policy,success\n" + ROWS, ()),
        ("Model,Result\n" + ROWS, ()),
        ("Net,Picked up\n" + ROWS, ("policy=net", "success=Picked up")),
        ("policy,model,success,result\na,x,1,0\na,x,0,0\nb,y,1,0\nb,y,1,0\n", ()),
        ("policy,model,success\nx,a,1\nx,a,0\nx,b,1\nx,b,1\n", ("policy=model",)),
        ("policy,success\na,成功\na,失败\nb,✅\nb,Successful.\n", ()),
        ("policy,trials,successes\na,2,1\nb,2,2\n", ()),
        ("policy,condition,n,successes\na,dim,1,1\na,lit,1,0\nb,dim,2,2\nb,lit,0,0\nTotal,,4,3\n", ()),
        ("policy,runs,success\na,2,1\nb,2,2\n", ("trials=runs", "successes=success")),
        ("policy,trials,success rate\na,2,50%\nb,2,100%\n", ()),
        ("policy,successes,failures\na,1,1\nb,2,0\n", ()),
        ("policy,n,Success rate (%)\na,2,50\nb,2,100\n", ()),
        ("policy,n,Success rate (%)\na,2,0.5\nb,2,1\n", ()),
        ("policy,success\na,1/2 (50%)\nb,2/2 (100 %)\n", ()),
        ("policy,success,n\na,yes,1\na,no,1\nb,yes,2\nb,no,0\n", ("count=n",)),
        ("policy,task,n,successes\na,x,1,1\na.,y,1,0\na,Total,2,1\nb,x,1,1\nb,y,1,1\nb,Total,2,2\n", ()),
        ("task,policy,success\nx,a,1/1\ny,a,0/1\nAll tasks,a,1/2\nOverall,b,2/2\n", ()),
        ("policy,task,n,successes\na,x,1,1\na,y,1,0\na,Avg.,1,0.5\nb,x,2,2\nb,Mean,2,2\n", ()),
        ("policy,object,success\na,x,1/2\nb,x,2/2\nAll,all,3/4\n", ()),
        ("policy,scene,success\na,dim,1/2\nb,dim,2 of 2\n", ()),
    ],
)
def test_the_same_trials_in_another_layout(assess, text, columns):
    found = assess(text, *columns)
    assert tallies(found) == {"a": (1, 2), "b": (2, 2)}
    assert (len({row.id for row in found.rows}), found.comparisons[0].pairs) == (4, 0)


def test_a_total_that_is_not_a_sum_is_a_condition_and_gets_a_caution(assess):
    found = assess("policy,occlusion,success\na,none,9/10\na,partial,5/10\na,total,1/10\n")
    assert tallies(found) == {"a": (15, 30)}
    assert "line 4 counts as a condition of its own" in found.caveats[0]


def test_a_total_among_single_trials_does_not_pass_for_one(assess):
    trials = "policy,object,success\na,cup,1\na,all,0\na,all,1\nb,cup,0\nb,pen,0\n"
    assert not any("summarises" in each for each in assess(trials).caveats)
    assert "line 7 counts as one trial" in assess(trials + "b,Total,0\n").caveats[0]
    with pytest.raises(InputError, match="line 7 looks like a total"):
        assess(trials + "a,Total,2\n")


@pytest.mark.parametrize("heading", ["count", "episodes", "fail"])
def test_a_column_that_may_hold_counts_gets_a_caution(assess, heading):
    caveats = assess(f"policy,success,ood,{heading}\na,1,yes,7\na,0,yes,3\n").caveats
    assert f"Each row counts as one trial, and {heading!r} is not used" in caveats[0]


def test_a_guessed_heading_is_named(assess):
    assert "'model' as policy, 'result' as success" in assess("model,result\n" + ROWS).caveats[0]


def test_no_outcome_is_void_and_no_score_is_unscored(assess):
    found = assess(
        "policy,success,shortcut,split\na,yes,n/a,OOD\na,N/A,1,OOD\na,no,1,unseen\na,yes,-,In-distribution\n",
        "ood=split",
    )
    assert (tallies(found), tallies(found, "in_distribution")) == ({"a": (1, 2)}, {"a": (1, 1)})
    assert (found.policies["a"].ood.n_scored, found.voided[0].reason) == (1, "its outcome is N/A")


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("net,picked\n" + ROWS, (), "line 1: .*'policy'.*--column policy=HEADING"),
        ("policy,success\n" + ROWS, ("ood=split",), "unknown column 'split'"),
        ("policy,success\n" + ROWS, ("polcy=x",), "did you mean 'policy'"),
        ("policy,success\n" + ROWS, ("policy",), "names no heading"),
        ("policy,trials,success\na,9,7\n", (), "line 2: '7' .*--column successes=success"),
        ("policy,successes\na,7\n", (), "does not say of how many trials"),
        ("policy,trials,successes\na,2,3\n", (), "line 2: 3 successes are more than 2"),
        ("policy,trials,successes\na,2,0.5\n", (), "line 2: column 'successes' needs a count"),
        ("policy,trials,success_rate\na,10,0.75\n", (), "no number of successes in 10 trials"),
        ("policy,success\na,7/10\nb,2026-08-10\n", (), "line 3: .* turns 7/10 into a date"),
        ("policy,trials,successes\na,999999999,1\n", (), "over 100,000 trials"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_its_fix(assess, text, columns, message):
    with pytest.raises(InputError, match=message):
        assess(text, *columns)
