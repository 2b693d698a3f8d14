"""The battery charge that a second and a metre cost, fitted online."""

import json
import logging
import math
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, write_atomically

_log = logging.getLogger(__name__)

# The weight of a sample falls by a factor of e for each full discharge after it.
_DECAY_CHARGE = 1.0
_MIN_DETERMINANT = 1e-6  # relative; below it the speed was constant and the two rates are collinear


@dataclass
class DischargeModel:
    """Non-negative least squares of `charge = per_second * time_s + per_metre * distance_m`.

    The fields are decayed sums over the samples: of the products named, and of the charge used.
    A charge is a fraction of the capacity.
    """

    time_time: float = 0.0
    time_distance: float = 0.0
    distance_distance: float = 0.0
    time_charge: float = 0.0
    distance_charge: float = 0.0
    used_charge: float = 0.0

    @property
    def speed_m_s(self) -> float:
        """The mean speed, weighted by distance so that standstills do not count; 0 if unknown."""
        return self.distance_distance / self.time_distance if self.time_distance > 0 else 0.0

    def add_sample(self, duration_s: float, distance_m: float, used_charge: float) -> None:
        """Add an interval of `duration_s` in which `distance_m` took `used_charge`."""
        decay = math.exp(-max(used_charge, 0.0) / _DECAY_CHARGE)
        self.time_time = decay * self.time_time + duration_s**2
        self.time_distance = decay * self.time_distance + duration_s * distance_m
        self.distance_distance = decay * self.distance_distance + distance_m**2
        self.time_charge = decay * self.time_charge + duration_s * used_charge
        self.distance_charge = decay * self.distance_charge + distance_m * used_charge
        self.used_charge = decay * self.used_charge + used_charge

    def compute_rates(self) -> tuple[float, float]:
        """Return the charge per second and the charge per metre."""
        time_time, cross, distance_distance, time_charge, distance_charge, _ = astuple(self)
        if time_time <= 0:
            return 0.0, 0.0
        time_only = max(time_charge / time_time, 0.0), 0.0
        determinant = time_time * distance_distance - cross**2
        if determinant <= _MIN_DETERMINANT * time_time * distance_distance:
            return time_only
        per_second = (time_charge * distance_distance - distance_charge * cross) / determinant
        per_metre = (distance_charge * time_time - time_charge * cross) / determinant
        if per_metre < 0:
            return time_only
        if per_second < 0:
            return 0.0, max(distance_charge / distance_distance, 0.0)
        return per_second, per_metre

    def predict_charge(self, route_m: float, extra_time_s: float) -> float:
        """Return the charge for driving `route_m` at the mean speed, plus `extra_time_s`."""
        per_second, per_metre = self.compute_rates()
        driving_time_s = route_m / self.speed_m_s if self.speed_m_s else 0.0
        return per_second * (driving_time_s + extra_time_s) + per_metre * route_m


def load_discharge_model(path: Path | None) -> DischargeModel:
    """Return the model in the JSON file `path`, or an empty one if it is missing or damaged."""
    try:
        if path:
            sums = json.loads(path.read_bytes())
            return DischargeModel(
                **{name: parse_number(value, name) for name, value in sums.items()}
            )
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (MtrlError, OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        _log.warning("%s is damaged, so the discharge rates are measured again: %s", path, error)
    return DischargeModel()


def save_discharge_model(path: Path, model: DischargeModel) -> None:
    """Write `model` to `path` atomically. A write error is logged, and does not stop the job."""
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(model)), "utf-8")
    except MtrlError as error:
        _log.warning("%s", error)
