# When a scan's beams were taken, on the clock of the odometry's stamps.

float64 offset_s  # from the stamp to the middle of the sweep
float64 sweep_s   # from the first listed beam to the last; negative in reverse time order
