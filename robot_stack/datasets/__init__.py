"""What a study stores: episodes, manifests and the log."""
