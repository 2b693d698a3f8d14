"""The robot's dimensions and drive limits. The defaults describe the reference robot."""

from dataclasses import dataclass
from functools import cached_property

from mtrl_ros.common.footprint import Footprint
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.common.tool_geometry import ToolGeometry

_RANGE_NOISE_M = 0.015  # About two standard deviations of a short lidar range.


@dataclass(frozen=True)
class Robot(Settings):
    """A differential drive inside a circle, with a round tool at its centre.

    Read the shapes from `body` and `tool`, rather than from the parameters that define them.
    """

    radius_m: float = setting(
        0.17, "Radius of the circle that the body fills as it turns", within=(0.05, 0.6)
    )
    tool_width_m: float = setting(0.30, "Width of the strip that is cleaned", within=(0.08, 1.2))
    half_track_m: float = setting(
        0.1165, "Half the distance between the wheels", within=(0.02, 0.6)
    )
    max_speed_m_s: float = setting(0.30, "Top speed of either wheel", within=(0.05, 1.0))
    max_turn_rad_s: float = setting(1.9, "Top turn rate", within=(0.2, 6.0))
    max_accel_m_s2: float = setting(0.9, "Limit on forward acceleration", within=(0.1, 5.0))
    max_turn_accel_rad_s2: float = setting(
        12.0, "Limit on angular acceleration", within=(0.5, 50.0)
    )
    edge_gap_m: float = setting(
        0.04, "Gap between the body and an edge that it follows", within=(0.03, 0.3)
    )
    blind_radius_m: float = setting(
        -1.0,
        "Lidar returns this near the centre are the robot's own parts; -1 for all within the body",
        within=(-1.0, 0.6),
    )
    bumper_zone_deg: float = setting(
        36.0, "Width of one bumper zone, within which a contact may lie", within=(5.0, 180.0)
    )
    max_contact_speed_m_s: float = setting(
        0.31,
        "Top forward speed, since something below the lidar may be anywhere",
        within=(0.05, 1.0),
    )

    @cached_property
    def body(self) -> Footprint:
        """The outline of the body."""
        return Footprint(self.radius_m)

    @cached_property
    def tool(self) -> ToolGeometry:
        """The shape of the cleaning tool."""
        return ToolGeometry(self.tool_width_m)

    @property
    def cruise_m_s(self) -> float:
        """The maximum speed on a straight line."""
        return min(self.max_speed_m_s, self.max_contact_speed_m_s)

    def get_speed_cap_warning(self) -> str:
        """Return a warning if `max_contact_speed_m_s` caps `max_speed_m_s`, and else ""."""
        if self.cruise_m_s == self.max_speed_m_s:
            return ""
        return (
            f"max_speed_m_s is {self.max_speed_m_s:g}, but max_contact_speed_m_s caps the forward "
            f"speed at {self.cruise_m_s:g} m/s; raise that too if the robot may hit low obstacles "
            "faster"
        )

    @property
    def self_filter_radius_m(self) -> float:
        """The radius within which returns are discarded as hits on the robot itself.

        The default ends just inside the body, since noise can put a touching wall there.
        """
        if self.blind_radius_m >= 0:
            return self.blind_radius_m
        return self.body.inscribed_radius_m - _RANGE_NOISE_M
