"""π0, with the model class of transformers and the conventions of openpi. Start with policy.py."""
