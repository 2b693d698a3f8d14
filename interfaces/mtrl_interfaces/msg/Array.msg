# A block of numbers in row-major, little-endian order.

uint8 FLOAT32=0
uint8 FLOAT64=1
uint8 INT64=2
uint8 BOOL=3

uint8 kind
uint32[] shape
bool deflated  # large blocks are compressed with zlib
uint8[] data
