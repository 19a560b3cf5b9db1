"""The operator's page: a view of a study, and of the session that runs on it."""
