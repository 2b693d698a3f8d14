# TurtleBot 3 Burger on Jazzy. From ROBOTIS-GIT/turtlebot3 at da785b7; not tried on hardware.
/**:
  ros__parameters:
    # turtlebot3_burger.urdf: the rear corners are 0.102 m behind the axle and 0.07 m to the side.
    # The maker's Nav2 radius of 0.1 m leaves them out.
    radius_m: 0.125
    tool_width_m: 0.178 # it has no tool; this is its width over the wheels
    half_track_m: 0.08 # turtlebot3_bringup/param/burger.yaml
    max_speed_m_s: 0.22 # teleop_keyboard.py
    max_turn_rad_s: 2.84
    max_turn_accel_rad_s2: 3.2 # turtlebot3_navigation2/param/burger.yaml
    cmd_vel_type: TwistStamped # Twist where enable_stamped_cmd_vel is false, as on Humble
    bumper: none
