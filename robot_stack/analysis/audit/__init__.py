"""What is wrong with a study, and which demos would fix it."""
