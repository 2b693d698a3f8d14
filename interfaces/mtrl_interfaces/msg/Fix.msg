# The pose at one scan, by the robot's own scan matching.

float64 time_s     # the middle of the sweep, on the clock of the odometry's stamps
PlanarPose pose
PlanarPose odom_in_map
ScanTiming timing
string tracking    # good, searching, blind, lost or misplaced; the robot drives only while good
string reason      # for people, unless the tracking is good
string lacks       # what else the grid needs before the robot may move
