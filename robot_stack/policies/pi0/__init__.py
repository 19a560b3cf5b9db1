"""π0 and π0.5, with the model classes of transformers and the conventions of openpi. Start with policy.py."""
