"""The simulated base's timing and odometry errors. The defaults are the reference robot's."""

from dataclasses import dataclass

from mtrl_ros.common.settings import Settings, setting


@dataclass(frozen=True)
class BaseSettings(Settings):
    """The simulated base's rate, command lag and odometry errors."""

    odom_hz: int = setting(
        10, "Rate of the simulator's steps, the odometry, TF and the clock", within=(10, 50)
    )
    command_lag_s: float = setting(
        0.0, "The base acts on a command this late, to the nearest step", within=(0.0, 1.0)
    )
    odom_scale_error: float = setting(
        0.0, "Fraction by which the odometry overstates distances", within=(-0.2, 0.2)
    )
    odom_turn_error: float = setting(
        0.0, "Fraction by which the odometry overstates turns", within=(-0.2, 0.2)
    )
    odom_veer_rad_per_m: float = setting(
        0.0, "Leftward yaw drift of the odometry per metre driven", within=(-0.2, 0.2)
    )
    odom_slip: float = setting(
        0.0, "Deviation of the odometry's random error after a metre or a radian", within=(0.0, 0.2)
    )
    wheels_spin: bool = setting(False, "Odometry keeps counting while the body is blocked")
    bump_reflex_m: float = setting(
        0.0,
        "After a bump or a cliff the base reverses at least this far, and ignores commands",
        within=(0.0, 0.3),
    )

    @property
    def step_s(self) -> float:
        return 1 / self.odom_hz

    def apply_odometry_bias(self, forward: float, turn: float) -> tuple[float, float]:
        """Return a displacement or velocity (`forward`, `turn`) with its systematic errors."""
        drift = forward * self.odom_veer_rad_per_m
        return forward * (1 + self.odom_scale_error), turn * (1 + self.odom_turn_error) + drift
