# The topics between Gazebo and the `sim` node, in ros_gz_bridge's format. Our own bridge reads it too.
- ros_topic_name: gazebo/cmd_vel
  ros_type_name: geometry_msgs/msg/Twist
  gz_topic_name: /cmd_vel
  gz_type_name: gz.msgs.Twist
  direction: ROS_TO_GZ
- ros_topic_name: gazebo/scan
  ros_type_name: sensor_msgs/msg/LaserScan
  gz_topic_name: /scan
  gz_type_name: gz.msgs.LaserScan
  direction: GZ_TO_ROS
- ros_topic_name: gazebo/wheels
  ros_type_name: nav_msgs/msg/Odometry
  gz_topic_name: /wheels
  gz_type_name: gz.msgs.Odometry
  direction: GZ_TO_ROS
- ros_topic_name: gazebo/truth
  ros_type_name: nav_msgs/msg/Odometry
  gz_topic_name: /truth
  gz_type_name: gz.msgs.Odometry
  direction: GZ_TO_ROS
  publisher_queue: 200 # a lost sample would leave a gap in the trajectory
- ros_topic_name: gazebo/bumper
  ros_type_name: geometry_msgs/msg/Point
  gz_topic_name: /bumper
  gz_type_name: gz.msgs.Vector3d
  direction: GZ_TO_ROS
