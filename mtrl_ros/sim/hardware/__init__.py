"""The simulated robot's base, sensors and localiser, with their error models."""
