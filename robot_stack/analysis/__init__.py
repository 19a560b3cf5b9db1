"""Figures from data: the audit of demos, the metrics of trials, the probe and the report.

Start with audit/summary.py for demos, and with metrics/shortcut_score.py for trials.
"""
