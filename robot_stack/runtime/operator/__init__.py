"""A session's interface to the operator: its prompts, its status and its link to the console.

Start with status.py, which defines what the operator is shown. prompt.py asks questions, and
console_bridge.py exchanges status and commands with the console's process. ending.py says how a run ended.
"""
