"""Complete jobs that the commands and the API run, built from the rest of the library.

Start with sessions.py, which launches collection, evaluation, replay and calibration. demo.py runs the whole
loop, doctor/ checks a rig, and reproductions/ repeats the papers' experiments.
"""
