"""What leaves a study for another trainer."""
