"""Components shared by the simulator nodes."""
