"""Persists the lidar's timing calibration, so that it is available at the next start."""

import logging
from pathlib import Path

import yaml

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    add_error_context,
    parse_number,
    read_yaml,
    validate_mapping,
    write_atomically,
)
from mtrl_ros.common.records.sensing import ScanTiming
from mtrl_ros.localisation.timing import TimingCalibration

_log = logging.getLogger(__name__)


def load_calibration(path: Path) -> TimingCalibration | None:
    """Return the calibration at `path`, or None if it is missing or invalid.

    That is not an error, since the timing is measured again at the robot's next turn.
    """
    if not path.exists():
        return None
    try:
        with add_error_context(path):
            values = validate_mapping(read_yaml(path), ("offset_s", "sweep_s", "lead_s"), ())
            offset_s, lead_s = (
                parse_number(values[key], key, -1e10, 1e10) for key in ("offset_s", "lead_s")
            )
            return TimingCalibration(
                ScanTiming(offset_s, parse_number(values["sweep_s"], "sweep_s", -1, 1)), lead_s
            )
    except MtrlError as error:
        _log.warning("%s", error)
        return None


def save_calibration(path: Path, calibration: TimingCalibration) -> None:
    """Write `calibration` to `path` as YAML. A failure is only logged."""
    values = vars(calibration.timing) | {"lead_s": calibration.lead_s}
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(
                yaml.safe_dump({key: round(value, 4) for key, value in values.items()}), "utf-8"
            )
    except MtrlError as error:
        _log.warning("%s", error)
