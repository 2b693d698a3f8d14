# The reference robot, simulated with the flaws of real hardware and a localiser that errs as
# Nav2's AMCL does. On a real robot this is the same as `generic`.
sim:
  ros__parameters:
    lidar_x_m: -0.04
    lidar_yaw_rad: 1.5708
    lidar_beam_variation: 5
    lidar_range_min_m: 0.15
    lidar_no_return: zero
    lidar_sweep: forward
    scan_hz: 7.5
    odom_hz: 20
    best_effort: true
    command_timeout_s: 0.0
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
