# The proof for one area of one job, by the robot's own account.

string name
string outcome      # done, partial or missed
string cause        # why it is not done, for programs
string reason       # the same, for people
float64 coverage    # 0 to 1
float64 cleaned_m2
float64 left_m2
uint8 passes        # that were finished
float64 started_at  # with `ended_at`, Unix times; 0 if the robot never worked there
float64 ended_at
float64 time_s      # at work in it
uint32 bumps
float64 dirt_g
