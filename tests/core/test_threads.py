import os
import sys

import pytest
from running import run

SHOW = "import os, robot_stack; print(os.environ['OMP_WAIT_POLICY'])"


@pytest.mark.parametrize(("own", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(own, expected):
    environment = {key: value for key, value in os.environ.items() if key != "OMP_WAIT_POLICY"}
    assert run(sys.executable, "-c", SHOW, env=environment | own).strip() == expected
