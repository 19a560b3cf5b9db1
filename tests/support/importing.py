"""Reads back what a test of `import` has imported."""

import numpy as np
from foreign import RED, grey, motion

from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study

SAY = ("--instruction", "lift it")


def episodes(root):
    return Study.open(root).store.demos()


def steps_of(episode):
    return align(episode, episode.info.origin.rate_hz)


def assert_holds(episode, seed):
    """The motion and every image of `foreign`'s episode, upright and in true colours."""
    steps = steps_of(episode)
    np.testing.assert_array_equal(steps.states[:, :7], motion(seed)[0])
    np.testing.assert_array_equal(steps.actions, motion(seed)[1])
    for step, image in enumerate(steps.frames("main")):
        np.testing.assert_allclose(image[4, 20], RED, atol=8)
        np.testing.assert_allclose(image[28, 20], grey(seed, step), atol=4)


def depth_mm(episode, camera):
    """The camera's last depth image."""
    return np.rint(1000 * list(episode.depths_m(camera))[-1])
