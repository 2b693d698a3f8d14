"""All code that depends on ROS."""
