"""The operator console: web UI, cleaning schedule and Home Assistant bridge. Imports no ROS."""
