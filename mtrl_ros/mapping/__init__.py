"""Map files, and the occupancy grid that is estimated from the sensors during a job."""
