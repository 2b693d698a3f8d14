"""What is known only by touch: things below the lidar, and cliffs."""
