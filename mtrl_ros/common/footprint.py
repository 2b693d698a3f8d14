"""The outline of the robot's body."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Footprint:
    """The body's outline in the base frame: a disc around the centre of rotation.

    A caller uses the radius that it means, although both are equal for a disc.
    """

    _radius_m: float

    @property
    def inscribed_radius_m(self) -> float:
        """The radius that the body covers at every yaw. No narrower passage is passable."""
        return self._radius_m

    @property
    def circumscribed_radius_m(self) -> float:
        """The radius that the body sweeps as it turns on the spot. Nothing beyond it is touched."""
        return self._radius_m

    def pad(self, margin_m: float) -> "Footprint":
        """Return this footprint grown by `margin_m` on all sides, or shrunk if that is negative."""
        return Footprint(self._radius_m + margin_m)

    def compute_boundary_point(self, bearing_rad: float) -> tuple[float, float]:
        """Return x and y, in metres in the base frame, of the outline at `bearing_rad`."""
        return self._radius_m * math.cos(bearing_rad), self._radius_m * math.sin(bearing_rad)
