# One session by the robot's own account.

string DONE="done"
string PARTIAL="partial"  # back at the dock, with floor left that it meant to clean
string CANCELLED="cancelled"
string FAILED="failed"

string id
string room
string robot
string place        # an errand's goal; empty for a clean
string outcome
string reason       # why it is not done, and what was left
float64 started_at  # Unix time
float64 time_s      # at work, without pauses and charging
float64 distance_m
float64 coverage    # 0 to 1, of the floor that was asked for
float64 cleaned_m2
float64 left_m2
uint32 bumps
float64 dirt_g
uint64 backups      # value updates
float64 unreachable_m2  # floor that the body can never reach; it is no part of `coverage`
FloorPart[] parts       # the pieces of floor that were not cleaned
AreaResult[] areas
string scope            # what was asked for: floor, zone, areas, due or errand
