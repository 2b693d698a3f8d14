"""The planner's costmap: clearance, travel time and the state lattice."""
