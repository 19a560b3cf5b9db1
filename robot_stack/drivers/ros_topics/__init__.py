"""What a camera with `driver: ros` does with its messages, none of which needs ROS. Start with frames.py.

Its subscriptions are in topic_camera.py of `robot_stack_ros`.
"""
