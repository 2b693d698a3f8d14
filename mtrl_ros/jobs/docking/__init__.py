"""Where the dock is, and how the robot gets on and off it. A job uses only `DockingController`.

- A base without dock actions drives onto the dock as part of its plan. `ChargingLocator` learns
  the dock from the pose at which the battery charges.
- A base with dock actions ends its plan in front of the dock, and `DockingOperation` runs the
  action. `UndockingLocator` learns the dock from the pose at which the base undocks.

Both locators store the result as the place `dock` in the `PlaceRegistry`.
"""
