"""Several days in a simulated room. `--show-args` lists the arguments."""

from launch import LaunchDescription
from mtrl_ros.ros.bringup.ros_launch import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("hotel_clean")
