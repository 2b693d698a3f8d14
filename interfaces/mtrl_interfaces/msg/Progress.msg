# How far the job has come, sent after each of the planner's steps.

string stage         # see SessionState
float64 time_s       # the stamp of the latest scan that the planner has dealt with
string phase         # working, returning, done or failed
float64 cleaned_m2
float64 left_m2      # asked for and not cleaned, whether within reach or shut off today
float64 remaining_s
uint64 backups
Reason reason        # why it failed, or why it turned home early
string area          # the one that it is cleaning, or on its way to
AreaResult[] areas   # as they stand, but for their times, bumps and dirt
