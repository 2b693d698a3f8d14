# How to treat an area. A rule that is 0 or empty is not set.

uint8 passes       # each goes across the one before
string access      # clean, cross (with the tool off) or keep_out
float64 speed_m_s
string lanes       # quickest or straight
