"""Adapters between ROS topics, services and actions, and the ROS-free logic."""
