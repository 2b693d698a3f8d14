"""The simulated lidar's settings and error model. The defaults are the reference robot's."""

import math
from dataclasses import dataclass
from functools import cached_property

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import Scan
from mtrl_ros.common.settings import Settings, setting

ANGLE_MIN_RAD = -math.pi  # The beams span the full circle evenly from this angle.


@dataclass(frozen=True)
class Lidar(Settings):
    """The simulated lidar's mount, beams, timing and errors."""

    lidar_x_m: float = setting(0.0, "Lidar's offset ahead of the centre", within=(-0.6, 0.6))
    lidar_y_m: float = setting(0.0, "Lidar's offset left of the centre", within=(-0.6, 0.6))
    lidar_yaw_rad: float = setting(0.0, "Lidar's yaw in the base frame", within=(-6.3, 6.3))
    lidar_upside_down: bool = setting(False, "The lidar is mounted upside down")
    lidar_beams: int = setting(360, "Beams in a sweep", within=(60, 4000))
    lidar_beam_variation: int = setting(
        0, "A sweep has up to this many beams more or fewer", within=(0, 50)
    )
    lidar_range_min_m: float = setting(0.12, "Lidar's minimum range", within=(0.0, 0.9))
    lidar_range_max_m: float = setting(8.0, "Lidar's maximum range", within=(1.0, 100.0))
    lidar_noise_m: float = setting(0.01, "Standard deviation of a lidar range", within=(0.0, 0.2))
    lidar_noise_share: float = setting(
        0.0, "Fraction of a range that is added to its standard deviation", within=(0.0, 0.1)
    )
    lidar_dropouts: float = setting(0.0, "Fraction of beams with no return", within=(0.0, 1.0))
    lidar_mixed_returns: float = setting(
        0.0, "Fraction of beams at a depth edge that give a mixed return", within=(0.0, 1.0)
    )
    lidar_no_return: str = setting(
        "inf", "The range of a beam with no return", choices=("inf", "nan", "zero")
    )
    lidar_blind_from_s: float = setting(
        0.0, "From this time of each day on, every range is inf; 0 for never", within=(0.0, 1e6)
    )
    lidar_masked_deg: float = setting(
        0.0,
        "Width of each of four sectors with no return, on the body's diagonals",
        within=(0.0, 80.0),
    )
    lidar_sweep: str = setting(
        "instant",
        "Beams are taken all at once, or over the period in their listed order or against it",
        choices=("instant", "forward", "reverse"),
    )
    scan_hz: float = setting(10.0, "Rate of the scans", within=(4.0, 40.0))
    scan_stamp: str = setting(
        "start", "The moment of the sweep that a scan is stamped with", choices=("start", "end")
    )
    scan_latency_s: float = setting(
        0.0, "Delay from a scan's last beam to its message", within=(0.0, 1.0)
    )
    scan_skew_s: float = setting(
        0.0, "Offset of the scans' timestamps from other sensors'", within=(-60.0, 60.0)
    )
    scan_drift_ppm: float = setting(
        0.0, "Growth of scan_skew_s, in microseconds per second", within=(-10_000.0, 10_000.0)
    )
    scan_clock_step_s: float = setting(
        0.0, "A step that is added to that skew at `scan_clock_step_at_s`", within=(-3600.0, 3600.0)
    )
    scan_clock_step_at_s: float = setting(
        0.0, "The time of that step, on the odometry's clock", within=(0.0, 1e6)
    )

    @cached_property
    def mount(self) -> Pose:
        return Pose(self.lidar_x_m, self.lidar_y_m, self.lidar_yaw_rad)

    @cached_property
    def sweep_s(self) -> float:
        return 0.0 if self.lidar_sweep == "instant" else 1 / self.scan_hz

    def build_scan(self, end_s: float, ranges_m: Floats) -> Scan:
        """Return the `Scan` of `ranges_m` for a sweep that ended at the true time `end_s`.

        The stamp is the one that the lidar's driver would give, with its skew and drift.
        """
        time_s = end_s - self.sweep_s if self.scan_stamp == "start" else end_s
        step_s = self.scan_clock_step_s if end_s >= self.scan_clock_step_at_s else 0.0
        return Scan.from_lidar(
            time_s + self.scan_skew_s + step_s + time_s * self.scan_drift_ppm * 1e-6,
            ranges_m,
            angle_min_rad=ANGLE_MIN_RAD,
            angle_step_rad=math.tau / len(ranges_m),
            range_min_m=self.lidar_range_min_m,
            range_max_m=self.lidar_range_max_m,
            mount=self.mount,
            upside_down=self.lidar_upside_down,
            duration_s=self.sweep_s,
        )
