"""World files, the built-in simulator and the Gazebo world writer."""
