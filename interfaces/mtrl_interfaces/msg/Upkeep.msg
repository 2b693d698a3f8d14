# What an area's past jobs say about when it is due. NaN is "not known".

string name
float64 cleaned_at  # the Unix time at which it was last done
float64 soiling     # grams for each square metre and day
float64 time_s      # that one pass over it takes
float64 floor_m2
