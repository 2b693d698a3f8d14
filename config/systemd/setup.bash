# Every mtrl unit sources this as /etc/mtrl/setup.bash. The values are a TurtleBot 4's.

# ROS, with the robot's domain and discovery server. On other robots, source
# /opt/ros/jazzy/setup.bash, and export ROS_DOMAIN_ID and whatever the drivers need.
source /etc/turtlebot4/setup.bash || return
source /home/ubuntu/ws/install/setup.bash || return

MTRL_NAMESPACE=${ROBOT_NAMESPACE:-}

# Arguments of robot.launch.py. Leave out autostart, or the robot sets off after every reboot.
MTRL_ARGUMENTS=(profile:=turtlebot4 room:=flat)

# The localiser's launch. On other robots: nav2_bringup localization_launch.py map:=...
MTRL_LOCALISER=(turtlebot4_navigation localization.launch.py map:=/home/ubuntu/flat.yaml)

# The pose on the dock, in the map. Without an iRobot dock, leave out docking.
MTRL_DOCK=(-p x_m:=0.0 -p y_m:=0.0 -p yaw_rad:=0.0 -p docking:=irobot)

# For mtrl-drivers.service. A TurtleBot 4 starts its own drivers.
MTRL_DRIVERS=(turtlebot3_bringup robot.launch.py)

# The namespace, as `ros2 launch` and `ros2 run` take it.
MTRL_LAUNCH_NAMESPACE=(${MTRL_NAMESPACE:+"namespace:=/${MTRL_NAMESPACE#/}"})
MTRL_ROS_ARGS=(--ros-args -r "__ns:=/${MTRL_NAMESPACE#/}")
