"""Drafts a manifest for a policy that has none, from its checkpoint or its server. Start with draft.py."""
