"""The design of an experiment: factors, plans, NMI and bridges. It is pure mathematics, with no devices.

Start with spec.py, which defines `study.yaml`. association.py measures a shortcut, and bridge/ plans the
demos that weaken it.
"""
