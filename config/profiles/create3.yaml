# iRobot Create 3 with a lidar added: publish `scan`, and a transform to its frame. From
# iRobotEducation/create3_sim at 7df657e and create3_docs at 53f188f; not tried on hardware.
/**:
  ros__parameters:
    radius_m: 0.17 # create3.urdf.xacro has 0.164 for the body; the rest allows for the bumper
    half_track_m: 0.1165 # irobot_create_control/config/control.yaml, as are the next three
    max_turn_rad_s: 1.9
    max_accel_m_s2: 0.9
    max_turn_accel_rad_s2: 7.725
    max_speed_m_s: 0.306 # docs/api/safety.md, with the safety features on
    cmd_vel_type: Twist # docs/api/ros2.md
    bumper: irobot
    docking: irobot
    battery_low: 0.25 # enough for the way home and three attempts to dock

# The rest is for the simulator; a real robot ignores it.
sim:
  ros__parameters:
    lidar_x_m: -0.012 # create3_examples: create3_lidar_slam/launch/sensors_launch.py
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
    scan_drift_ppm: 50.0 # an estimate: `scan` and `odom` are stamped by different computers
