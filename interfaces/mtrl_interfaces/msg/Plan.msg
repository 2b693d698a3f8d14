# The next stretch of the path. Plans of one leg continue each other and share a measure of
# distance. A new leg starts afresh from where the robot stands.

string stage       # see SessionState
uint32 leg
float64 start_m    # the distance along the leg at the first point
Array points       # (n, 2) in the map frame
float64 final_yaw  # NaN for any
Array tool_m       # (k, 2) from and to which distance along the leg the tool is on
Array limits       # (k, 3) likewise for each speed limit, and that limit in m/s
