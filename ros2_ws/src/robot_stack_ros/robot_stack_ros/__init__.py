"""ROS 2 nodes of robot-stack. They only translate messages, and every module is private."""
