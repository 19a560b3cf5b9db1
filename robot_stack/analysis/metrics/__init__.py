"""Turns trials into numbers: success rates, shortcut scores, intervals and significance tests.

shortcut_score.py scores whether one trial took the shortcut, and path_score.py does so for a task with no
scene. Read those first, and then assessment.py, which
gathers all the results of a study. open_loop_eval.py evaluates a policy on recorded demos, with no robot.
"""
