# A window on the endless grid whose cell (0, 0) has its corner at the map frame's origin.
# Rows run along y and columns along x.

float64 cell_m
int32 row
int32 column
int32 rows
int32 columns
