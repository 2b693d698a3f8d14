"""Detects whether `battery_state.percentage` runs from 0 to 1 or from 0 to 100."""

import logging
import math
from contextlib import suppress
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, write_atomically

_log = logging.getLogger(__name__)

_MAX_FRACTION = 1.05  # a gauge that runs to 1 may overshoot a little
_MIN_CERTAIN_PERCENT = 1.5
_SCALE_RATIO = 10.0  # the geometric mean of the two scales
_DEPLETED_PERCENT = 10.0  # a percent gauge passes through this range before it reads 1
_MAX_GLITCH_S = 60.0  # percent readings that last longer are not a glitch
_SAME_LEVEL = 0.05  # the most that a fraction changes during a glitch
# Time for which levels up to `_MAX_FRACTION` are still read as percent. A battery that was seen to
# discharge to 1% has been charged, or has shut down, within the second timeout.
_AMBIGUITY_TIMEOUT_S, _DEPLETED_TIMEOUT_S = 30.0, 1800.0
_MAX_PERIOD_S = 10.0  # a longer interval between readings is a clock step or a dropout
_PERCENT_TEXT = "battery_state has given its percentage from 0 to 100.\n"
_DEPLETED_TEXT = f"The last level was below {_DEPLETED_PERCENT:g}.\n"


class BatteryScale:
    """A level up to 1.05 is valid on both scales, so it is resolved from the earlier levels.

    `setting` is the parameter `battery_scale`. With `auto`, the file `marker_path` exists while the
    scale is detected as percent. Contrary readings revoke the detection and delete the file.
    """

    def __init__(self, setting: str = "auto", marker_path: Path | None = None) -> None:
        self._setting, self._marker_path = setting, marker_path
        self._marker_text: str | None = None
        if setting == "auto" and marker_path:
            with suppress(OSError):
                self._marker_text = marker_path.read_text("utf-8", "replace")
        self._last_fraction = self._last_time_s = math.nan
        self._percent_duration_s = self._ambiguous_duration_s = 0.0

    @property
    def is_detected_percent(self) -> bool:
        """Whether ambiguous levels are read as percent because of earlier levels."""
        return self._marker_text is not None

    def update_scale(self, time_s: float, level: float, fraction_hint: float) -> None:
        """Update the detection from `level`, the median of several raw readings at `time_s`.

        `fraction_hint` is the charge from 0 to 1 by other fields of the message, or 0 if unknown.
        """
        if self._setting != "auto":
            return
        period_s, self._last_time_s = time_s - self._last_time_s, time_s
        period_s = min(period_s, _MAX_PERIOD_S) if period_s > 0 else 0.0
        if level > _MAX_FRACTION:
            self._on_percent_level(level, period_s)
        elif not self.is_detected_percent:
            self._last_fraction, self._percent_duration_s = level, 0.0
        else:
            self._ambiguous_duration_s += period_s
            if self._is_percent_refuted(level, fraction_hint):
                _log.info("battery_state.percentage is %g, and is read from 0 to 1 again", level)
                self._save_marker(None)

    def convert_level(self, level: float, fraction_hint: float) -> float:
        """Return the charge from 0 to 1. The parameters are as for `update_scale`."""
        is_percent = self._setting == "percent"
        if self._setting == "auto":
            is_percent = level > _MAX_FRACTION or 0 < _SCALE_RATIO * fraction_hint < level
        return min(level / 100 if is_percent or self.is_detected_percent else level, 1.0)

    def _on_percent_level(self, level: float, period_s: float) -> None:
        self._percent_duration_s += period_s
        self._ambiguous_duration_s = 0.0
        if self._percent_duration_s >= _MAX_GLITCH_S:
            self._last_fraction = math.nan
            self._save_marker(_PERCENT_TEXT + _DEPLETED_TEXT * (level < _DEPLETED_PERCENT))
        elif level > _MIN_CERTAIN_PERCENT and not self.is_detected_percent:
            self._save_marker(_PERCENT_TEXT)

    def _is_percent_refuted(self, level: float, fraction_hint: float) -> bool:
        if fraction_hint > 0:
            return _SCALE_RATIO * fraction_hint >= level
        if abs(level - self._last_fraction) <= _SAME_LEVEL:
            return True
        is_depleted = _DEPLETED_TEXT in (self._marker_text or "")
        timeout_s = _DEPLETED_TIMEOUT_S if is_depleted else _AMBIGUITY_TIMEOUT_S
        return self._ambiguous_duration_s > timeout_s

    def _save_marker(self, text: str | None) -> None:
        """Replace the marker's text, or delete the marker if `text` is None."""
        previous_text, self._marker_text = self._marker_text, text
        if text == previous_text or self._marker_path is None:
            return
        try:
            if text is None:
                with add_error_context(f"cannot remove {self._marker_path}"):
                    self._marker_path.unlink(missing_ok=True)
            else:
                with write_atomically(self._marker_path) as temporary_path:
                    temporary_path.write_text(text, "utf-8")
        except MtrlError as error:
            _log.warning("%s", error)
