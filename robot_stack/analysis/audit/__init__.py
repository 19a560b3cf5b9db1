"""Finds the shortcuts that a set of demos invites, and proposes the bridge demos that would fix them.

Start with summary.py, which audits the tags. features/ audits images and instructions without tags, and
bridge_proposal.py chooses a bridge.
"""
