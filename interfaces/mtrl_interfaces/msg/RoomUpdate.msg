# The tiles of today's room that changed with one scan, often none.

string stage       # see SessionState
uint32 revision    # one more than the update before it
float64 time_s     # the middle of the scan's sweep
PlanarPose pose
GridWindow window
bool complete      # it holds every tile, so it needs no earlier update
Array tiles        # (n) counted row by row over the frame
Array clearance_m  # (n, 16, 16) to the nearest cell that has a cost
Array cost         # (n, 16, 16) 0 for floor, finite for a guess, inf for what is certain
Array grip         # (n, 16, 16) the share of the commanded speed that the floor delivers
Array seen         # (n, 16, 16) the lidar reached the cell today
Array mapped       # (n, 16, 16) it is floor on the map, and neither kept out nor a cliff
string keepout     # the zone that the robot is in, if any
