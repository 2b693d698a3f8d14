# All that a robot is told about a room's past, packed as it is in the memory file.

uint32 sessions
uint32 lessons  # the sessions that were learned from
PackedLayer[] layers
Upkeep[] upkeep
