# A named part of a room's map.

string name
Array polygon    # (n, 2) corners in the map frame
Rules rules
float64 soiling  # grams for each square metre and day; 0 to go by what the robot lifts
string layout    # areas that are furnished alike; empty to go by their shape on the map
