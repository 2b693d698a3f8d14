"""Checks of a live ROS graph."""
