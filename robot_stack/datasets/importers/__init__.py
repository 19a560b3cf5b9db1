"""What enters a study from another recorder."""
