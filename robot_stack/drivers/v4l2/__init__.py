"""USB cameras through Video4Linux, read with OpenCV."""
