# TurtleBot 4 on Jazzy. From turtlebot/turtlebot4 at d688175 and the jazzy branch of
# turtlebot/turtlebot4_robot; the drive is a Create 3's. Not tried on hardware.
/**:
  ros__parameters:
    radius_m: 0.175 # turtlebot4_navigation/config/nav2.yaml
    half_track_m: 0.1165
    max_speed_m_s: 0.306
    max_turn_rad_s: 1.9
    max_accel_m_s2: 0.9
    max_turn_accel_rad_s2: 7.725
    cmd_vel_type: TwistStamped # robot.launch.py remaps cmd_vel_stamped to cmd_vel
    # Bumps and cliffs arrive only once hazard_detection is uncommented in
    # turtlebot4_bringup/config/republisher.yaml.
    bumper: irobot
    docking: irobot
    scan_order_hint: reverse # rplidar_node.cpp
    battery_low: 0.25 # turtlebot4.cpp powers off a minute after 12%

# The rest is for the simulator; a real robot ignores it.
sim:
  ros__parameters:
    lidar_x_m: -0.04 # turtlebot4.urdf.xacro, as is the next
    lidar_yaw_rad: 1.5708
    # RPLIDAR A1, as the scans of a TurtleBot 4 report it
    scan_hz: 7.7
    lidar_beams: 1036
    lidar_range_min_m: 0.15
    lidar_range_max_m: 12.0
    lidar_sweep: reverse # rplidar_node.cpp, which stamps the sweep's start
    odom_hz: 20 # create3_docs: docs/api/odometry.md
    bump_reflex_m: 0.05 # create3_sim: reflex_behavior.hpp
    # Typical values, not the maker's: those of the profile `realistic`.
    lidar_noise_m: 0.005
    lidar_noise_share: 0.01
    lidar_dropouts: 0.03
    lidar_mixed_returns: 0.2
    scan_latency_s: 0.03
    command_lag_s: 0.1
    odom_scale_error: 0.01
    odom_turn_error: -0.02
    odom_veer_rad_per_m: 0.01
    odom_slip: 0.006
    wheels_spin: true
    amcl_error_m: 0.1
    camera_pitch_error_rad: 0.035 # these five count only with `cloud_topics`
    camera_rocking_rad: 0.005
    camera_dropouts: 0.05
    camera_speckle: 0.002
    camera_skew_s: -0.02
    scan_drift_ppm: 50.0 # an estimate: `scan` and `odom` are stamped by different computers
