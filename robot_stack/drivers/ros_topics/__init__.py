"""What a camera with `driver: ros` does with its messages, none of which needs ROS. Start with frames.py.

Its keys and its subscriptions are in `robot_stack_ros`, in topic_camera_spec.py and topic_camera.py.
"""
