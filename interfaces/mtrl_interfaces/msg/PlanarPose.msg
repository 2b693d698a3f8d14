# Metres and radians. In a goal, a yaw of NaN leaves the heading free.

float64 x
float64 y
float64 yaw
