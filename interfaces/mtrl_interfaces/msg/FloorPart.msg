# A connected piece of floor that was not cleaned.

string state  # skipped, not_reached, shut_off, covered, assumed, unmapped or unreachable
float64 x     # a point in it, in the map frame
float64 y
float64 area_m2
