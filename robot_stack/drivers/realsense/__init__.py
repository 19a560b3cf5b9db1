"""RealSense cameras, through pyrealsense2."""
