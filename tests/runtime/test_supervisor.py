"""The supervisor, with small Python programs in the place of nodes."""

import os
import sys

import pytest

from robot_stack.core.errors import InputError, RobotStackError, StoppedError
from robot_stack.runtime.launch.events import report_failure
from robot_stack.runtime.launch.processes import Graph, Process
from robot_stack.runtime.launch.supervisor import supervise

IMPORTS = """
import sys
from robot_stack.core.errors import InputError, RobotStackError, StoppedError
from robot_stack.runtime.launch.events import report_failure
"""


def failure_of(program, log_dir, **details):
    command = sys.executable, "-c", IMPORTS + program
    node = Process(command=command, **{"name": "collector", "ends_run": True} | details)
    with pytest.raises(RobotStackError) as raised:
        supervise(Graph(processes=(node,), environment=dict(os.environ)), log_dir, lambda progress: None)
    return raised.value


def test_a_nodes_failure_is_reported_whole_and_keeps_its_type(tmp_path):
    error = failure_of(r"sys.exit(report_failure(InputError('Bad key;\nfix it.')))", tmp_path)
    assert (type(error), str(error)) == (InputError, "Bad key;\nfix it.")
    error = failure_of("sys.exit(report_failure(RobotStackError('No cable.')))", tmp_path)
    assert type(error) is RobotStackError
    assert str(error).startswith("The node collector stopped: No cable.\nIts log is")


def test_a_log_line_that_looks_like_a_failure_is_not_taken_for_one(tmp_path):
    error = failure_of("print('Error: from a library', file=sys.stderr); sys.exit(2)", tmp_path)
    assert type(error) is RobotStackError
    assert str(error).startswith("The node collector ended early with status 2.")


def test_a_stop_is_not_called_an_error(tmp_path, capsys):
    error = failure_of("sys.exit(report_failure(StoppedError('Stopped; 1 of 2 are saved.')))", tmp_path)
    assert (type(error), report_failure(error)) == (StoppedError, 1)
    assert capsys.readouterr().err == "Stopped; 1 of 2 are saved.\n"


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("server_2", "import os; os.abort()"),
        ("server_2", "sys.exit(report_failure(RobotStackError('zebra broke')))"),
        ("evaluator", "raise ValueError('zebra')"),
    ],
)
def test_a_crash_in_a_blind_comparison_names_no_policy(tmp_path, name, ending):
    program = f"print('Serving zebra at ws://127.0.0.1:1', flush=True); {ending}"
    error = failure_of(program, tmp_path, name=name, ends_run=name == "evaluator", is_secret=True)
    assert [word for word in ("zebra", "ws://", "server_2") if word in str(error)] == []
    assert str(tmp_path) in str(error)
    assert "zebra" in (tmp_path / f"{name}.log").read_text()
