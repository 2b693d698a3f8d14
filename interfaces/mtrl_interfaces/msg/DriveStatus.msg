# Where the driver is on its plan, sent with every command.

string stage           # see SessionState
float64 time_s         # on the clock of the odometry's stamps
int32 leg
float64 progress_m
string motion          # idle, driving, bumped, blocked, stalled or arrived
float64 since_s        # when that motion began
uint32 bumps

PlanarPose pose        # in the map frame; it means nothing while the driver waits
float64 commanded_m_s
bool following         # false while it brakes or stands for any reason outside the plan
bool at_rest           # it commands zero
string waiting_for     # the inputs and nodes that are missing or stale
Reason alarm           # why it will not drive on until it is asked again
