# A named pose in a room, as one robot saved it.

string name
string robot      # its namespace, with dots for slashes
PlanarPose pose
string source     # saved (by a user); for the dock also sensed, or assumed from a job's start
float64 saved_at  # Unix time; 0 if it is not known
