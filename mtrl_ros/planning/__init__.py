"""Route planning with learned value functions, and coverage path planning."""
