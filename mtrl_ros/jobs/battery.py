"""Estimates the state of charge from raw readings, and defines the charging thresholds."""

import statistics
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.jobs.battery_scale import BatteryScale

_MEDIAN_WINDOW_S = 5.0  # Longer than the voltage dip when the motors start.
_MIN_READINGS = 3  # Lets the median reject one outlier at any publishing rate.
_MAX_READINGS = 500  # Bounds the buffer if the clock stops.


@dataclass(frozen=True)
class ChargingSettings(Settings):
    """The thresholds at which a clean returns to charge and resumes."""

    battery_low: float = setting(
        0.15,
        "A job turns home in time to dock with this charge, and none sets off below; 0 for never",
        within=(0.0, 0.9),
    )
    battery_resume: float = setting(0.8, "A clean resumes at this charge", within=(0.05, 1.0))
    charge_within_s: float = setting(
        300.0,
        "A job fails when the charge has not risen for this long at the dock",
        within=(5.0, 86_400.0),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.battery_resume <= self.battery_low:
            raise MtrlError("battery_resume must be above battery_low")


class BatteryGauge:
    """The median of the latest readings, from 0 to 1. Without readings the charge is 1.

    ROS specifies readings from 0 to 1, but some bases publish percent. `scale` and `marker_path`
    are the `setting` and `marker_path` of `BatteryScale`.
    """

    def __init__(self, scale: str = "auto", marker_path: Path | None = None) -> None:
        self.charge = 1.0
        self.charging: bool | None = None  # From the latest reading; None if it has no status.
        self._readings: deque[tuple[float, float]] = deque(maxlen=_MAX_READINGS)
        self._scale = BatteryScale(scale, marker_path)

    @property
    def is_confirmed(self) -> bool:
        """Whether the charge is based on more than one reading."""
        return len(self._readings) > 1

    def format_charge(self) -> str:
        """Return the charge for a message, with a note if its scale was detected as percent."""
        note = " (its readings are taken as per cent; see battery_scale)"
        return f"{self.charge:.0%}{note * self._scale.is_detected_percent}"

    def add_reading(
        self,
        time_s: float,
        reading: float,
        charging: bool | None = None,
        charge_fraction: float = 0.0,
        is_full: bool = False,
    ) -> None:
        """Update `charge` and `charging` from a battery message.

        Args:
            time_s: The time of the message.
            reading: Its `percentage`, from 0 to 1 or from 0 to 100.
            charging: Whether its status is charging; None if it has no status.
            charge_fraction: Its charge divided by its capacity; 0 if either is unknown.
            is_full: Whether its status is FULL.
        """
        readings = self._readings
        readings.append((time_s, reading))
        while len(readings) > _MIN_READINGS and abs(time_s - readings[0][0]) > _MEDIAN_WINDOW_S:
            readings.popleft()
        level = statistics.median_high(value for _, value in readings)
        self.charging = charging
        # FULL with a reading of 0 is an uninitialised gauge, and no evidence of the scale.
        fraction_hint = charge_fraction if charge_fraction > 0 else float(is_full and level > 0)
        if len(readings) >= _MIN_READINGS:
            self._scale.update_scale(time_s, level, fraction_hint)
        self.charge = self._scale.convert_level(level, fraction_hint)
