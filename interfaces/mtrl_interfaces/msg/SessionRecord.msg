# What a finished session leaves behind.

Summary summary
Raster[] observations
Array path         # (n, 3) rows of t, x, y
Raster[<=1] floor  # what became of each cell of floor, for a clean
