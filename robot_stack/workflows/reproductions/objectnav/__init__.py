"""The second paper's own study: object-goal navigation in houses whose wall colours give the rooms away.

Nothing imports this package; `reproduce` finds it by its name in the catalogue.
Read `study.py` first, and then `conditions.py`.
"""
