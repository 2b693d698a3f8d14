# What the robot is doing. The driver moves only while `state` is WORKING.

string IDLE="idle"
string UNDOCKING="undocking"
string WORKING="working"
string PAUSED="paused"
string STOPPING="stopping"
string DOCKING="docking"
string CHARGING="charging"

string state
# The cause of `reason`, for programs: empty, or a word such as paused, low_battery,
# emergency_stop, taken_over, stuck or lost. mtrl_ros/common/records/reasons.py lists them all.
string cause
string reason       # why it is paused, stopping or on its way home
string waiting_for  # what it lacks before it can work; empty when it is ready
bool can_resume     # the `resume` service has a job to go on with
bool cleaning       # the job is a clean, not an errand
bool going_home     # the job was told to end early at the dock
bool was_stopped    # it had an emergency stop, and nobody has cleared that yet

# A job has a new stage each time the room and the plan are built afresh: at its start, and after
# charging or a crash. Messages of any other stage are ignored.
string stage
string instance     # changes when the session node is restarted

float64 time_s      # on the clock of the odometry's stamps
float64 elapsed_s
float64 remaining_s
float64 cleaned_m2
float64 left_m2
PlanarPose pose

string area         # the one that it is cleaning, or on its way to
AreaResult[] areas  # those of the job, as they stand
string[] queued     # the jobs that wait their turn, in words
