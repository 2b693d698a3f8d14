"""Parameter definitions, and the loading of profiles and parameter files. Does not import ROS."""
