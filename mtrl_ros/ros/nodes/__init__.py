"""The ROS nodes. Each converts messages and calls the ROS-free logic."""
