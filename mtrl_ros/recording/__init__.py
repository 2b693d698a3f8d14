"""Recording and replay of a robot's sensor messages. ROS is not required."""
