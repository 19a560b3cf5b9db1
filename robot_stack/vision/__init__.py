"""What is read from images."""
