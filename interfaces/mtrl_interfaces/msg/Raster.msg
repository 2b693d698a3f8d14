# One named layer of values, (rows, columns) or (rows, columns, channels). NaN is "not known".

string name
GridWindow window
Array values
