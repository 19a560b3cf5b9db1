import numpy as np
import pytest


@pytest.fixture(scope="session")
def shown():
    from board_views import render_views  # It loads MuJoCo, and the quick tier reads this file too.

    return render_views()


@pytest.fixture
def poses(shown):
    return shown["left"][0]


@pytest.fixture
def images(shown):
    return shown["left"][1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
