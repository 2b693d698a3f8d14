"""The settings that can be changed at run time, and their synchronisation between nodes."""

from dataclasses import replace

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings

# The initial values of these are upper bounds: they describe the base, and determine its stopping
# distance.
SPEED_LIMITS = ("max_speed_m_s", "max_contact_speed_m_s", "max_turn_rad_s")
LIVE_PARAMETERS = (*SPEED_LIMITS, "thoroughness")


class LiveSettings:
    """One node's run-time changes. For each setting, the change with the highest version wins."""

    def __init__(self) -> None:
        self.changes: dict[str, tuple[int, float]] = {}  # the version and the value, by name
        self.initial_settings: dict[str, Settings] = {}

    def check_value(self, name: str, value: object) -> str:
        """Raise MtrlError if `name` cannot be set to `value`. Return a warning, or ""."""
        changed = replace(self.apply_changes(self.initial_settings[name]), **{name: value})
        warning = ""
        if name == "max_speed_m_s" and isinstance(changed, Robot):
            warning = changed.get_speed_cap_warning()
        if isinstance(value, float) and value > self._get_upper_bound(name):
            raise MtrlError(
                f"{name} can go no higher than the {self._get_upper_bound(name):g} that "
                "the robot was "
                "started with; for more, change it in the parameter file and start again"
                + (f". With that value: {warning}" if warning else "")
            )
        return warning

    def set_value(self, name: str, value: float, now_ns: int) -> None:
        """Record a local change of `name` to `value`, versioned by the time `now_ns`."""
        version = self.changes[name][0] if name in self.changes else 0
        self.changes[name] = max(now_ns, version + 1), value  # the clock may have been set back

    def merge_change(self, name: str, value: float, version: int) -> bool:
        """Merge another node's change of `name` to `value`. Return whether `version` is newer."""
        if name not in self.initial_settings or (version, value) <= self.changes.get(
            name, (0, 0.0)
        ):
            return False
        replace(self.initial_settings[name], **{name: value})
        self.changes[name] = version, value
        return True

    def get_value(self, name: str) -> float:
        """Return the changed value of `name`, capped at its initial speed limit."""
        return min(self.changes[name][1], self._get_upper_bound(name))

    def apply_changes[Kind: Settings](self, settings: Kind) -> Kind:
        """Return `settings` with the changes to its fields applied."""
        changed = (name for name in self.changes if hasattr(settings, name))
        return replace(settings, **{name: self.get_value(name) for name in changed})

    def _get_upper_bound(self, name: str) -> float:
        return float(getattr(self.initial_settings[name], name) if name in SPEED_LIMITS else "inf")
