"""Static limits on where the robot may drive: the mapped floor, its walls, and keepouts."""
