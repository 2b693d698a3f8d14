# TurtleBot 3 Waffle Pi on Jazzy. From ROBOTIS-GIT/turtlebot3 at da785b7; not tried on hardware.
/**:
  ros__parameters:
    # turtlebot3_waffle_pi.urdf: the rear corners are 0.197 m behind the axle and 0.133 m to the
    # side. The maker's Nav2 radius of 0.15 m leaves them out.
    radius_m: 0.24
    tool_width_m: 0.306 # it has no tool; this is its width over the wheels
    half_track_m: 0.1435 # turtlebot3_bringup/param/waffle_pi.yaml
    max_speed_m_s: 0.26 # teleop_keyboard.py
    max_turn_rad_s: 1.82
    max_turn_accel_rad_s2: 3.2 # turtlebot3_navigation2/param/waffle_pi.yaml
    cmd_vel_type: TwistStamped # Twist where enable_stamped_cmd_vel is false
    bumper: none
    blind_radius_m: 0.07 # much of the circle is free, and the lidar is the highest part
    scan_stamp_hint: end # all three of its lidars' drivers
    scan_order_hint: reverse
    keeps_last_velocity: true # turtlebot3.cpp has no timeout; run cmd_vel_timeout on the robot
    battery_scale: percent # OpenCR's turtlebot3_diagnosis.cpp
    battery_low: 0.45 # OpenCR cuts the motors at 11.0 V, which it reports as 28%
    battery_resume: 0.9

# The rest is for the simulator; a real robot ignores it.
sim:
  ros__parameters:
    lidar_x_m: -0.064 # turtlebot3_waffle_pi.urdf
    # LDS-01: hlds_laser_publisher.cpp. The later LDS-02 sees from 0.16 to 8 m.
    scan_hz: 5.0
    lidar_range_min_m: 0.12
    lidar_range_max_m: 3.5
    lidar_no_return: zero
    lidar_sweep: reverse
    scan_stamp: end
    best_effort: true
    command_timeout_s: 0.0 # turtlebot3.cpp keeps the last velocity for ever
    # Typical values, not the maker's: those of the profile `realistic`.
    lidar_noise_m: 0.005
    lidar_noise_share: 0.01
    lidar_dropouts: 0.03
    lidar_mixed_returns: 0.2
    scan_latency_s: 0.03
    odom_hz: 20
    command_lag_s: 0.1
    odom_scale_error: 0.01
    odom_turn_error: -0.02
    odom_veer_rad_per_m: 0.01
    odom_slip: 0.006
    wheels_spin: true
    amcl_error_m: 0.1
