"""The planner's parameters."""

from dataclasses import dataclass

from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.learning.defaults import DEFAULT_LEVELS


@dataclass(frozen=True)
class PlannerSettings(Settings):
    """The effort of coverage and route planning, and the timeout for a blocked route."""

    thoroughness: float = setting(
        9.0,
        "How many times the usual time the robot will spend on a sliver of floor",
        within=(2.0, 100.0),
    )
    lookahead_levels: int = setting(
        DEFAULT_LEVELS, "How many door observations route selection looks ahead (N)", within=(1, 16)
    )
    optimise_tour: bool = setting(
        True, "After a whole-floor clean, spend a few seconds optimising the next clean's tour"
    )
    patience_s: float = setting(
        30.0, "How long the robot waits for its only way to clear", within=(0.0, 3600.0)
    )
