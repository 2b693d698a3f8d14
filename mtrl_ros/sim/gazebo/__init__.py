"""Installing Gazebo, writing its worlds, and running its server."""
