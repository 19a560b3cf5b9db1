"""The driver for USB cameras, through OpenCV's Video4Linux back end. It is all in camera.py."""
