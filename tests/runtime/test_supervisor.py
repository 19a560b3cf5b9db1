"""The supervisor, with small Python programs in the place of nodes."""

import os
import sys

import pytest

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.runtime.launch.processes import Graph, Process
from robot_stack.runtime.launch.supervisor import supervise

IMPORTS = """
import sys
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.runtime.launch.events import report_failure
"""


def failure_of(program, log_dir):
    node = Process(name="collector", command=(sys.executable, "-c", IMPORTS + program), ends_run=True)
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
