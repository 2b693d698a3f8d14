# Why a job paused, turned home or ended. Both fields are empty if there is no reason.

string cause  # for programs: see Cause in mtrl_ros/common/records/reasons.py
string text   # for people
