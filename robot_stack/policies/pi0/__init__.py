"""π0, through the model class of transformers and the conventions of openpi."""
