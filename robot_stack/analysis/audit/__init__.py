"""What is wrong with a study, and which demos would mend it."""
