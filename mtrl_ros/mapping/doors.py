"""Door priors and route decisions. A door is any location where an obstacle has cut a passage."""

from dataclasses import astuple, dataclass, field
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.raster import GridWindow, Layers, Raster
from mtrl_ros.mapping.layers import CLOCK, DOORS, LIST, decode_list, encode_list

# The last three are the policies of `exploration.DEVS_POLICIES`.
POLICIES = ("priced", "none", "e1", "e2", "softmax")
# Fraction of a door's cells that must be seen for it to count as open. Beams along a corridor may
# have no return.
MIN_SEEN_FRACTION = 0.25
_DAY_S = 86_400
_MIXTURE, _PAYBACKS, _POLICY = LIST + "kinds", LIST + "paybacks", LIST + "policy"
_LATER = LIST + "later"


@dataclass(frozen=True)
class RoutePolicy:
    """The explorer's settings for selecting among route candidates."""

    exploration: int = 0  # An index into POLICIES.
    epsilon: float = 0.0
    temperature_s: float = 1.0
    use_mean: bool = True
    use_deviation: bool = True
    seed: int = 0


class DoorForecast(NamedTuple):
    """A mixture model of the doors' states. Within a component, the doors are independent."""

    weights: Floats  # (components,)
    probabilities: Floats  # (components, doors): the probability of being closed.
    variances: Floats  # (components, doors): the posterior variance of that probability.

    def condition_on(self, states: Floats) -> "DoorForecast":
        """Return the posterior given `states`: by door, 1 for closed, 0 for open, NaN if unseen."""
        seen = ~np.isnan(states)
        log_likelihood = np.log(np.abs(1 - states[seen] - self.probabilities[:, seen])).sum(axis=1)
        weights = self.weights * np.exp(log_likelihood - log_likelihood.max())
        probabilities = np.where(seen, states, self.probabilities)
        return DoorForecast(weights / weights.sum(), probabilities, self.variances * ~seen)

    def compute_marginals(self) -> Floats:
        """Return each door's probability of being closed."""
        return self.weights @ self.probabilities


class RouteChoice(NamedTuple):
    """The record of one route candidate in a decision. All times are times to the goal."""

    number: float  # Decision number, shared by the candidates of one decision.
    x: float  # With `y`, the robot's position.
    y: float
    door_x: float  # With `door_y`, the route's first unobserved door, or else the goal.
    door_y: float
    has_door: float
    chance: float  # Probability that the door is closed.
    mean_s: float  # Q-bar
    deviation_s: float  # s_Q
    expected_s: float  # After the lookahead over door observations.
    worth_s: float  # Expected saving in later sessions from observing the door.
    taken: float


@dataclass(frozen=True, eq=False)
class DoorPriors:
    """The remembered doors, their forecast, and the policy for exploring them."""

    cells: Floats = field(default_factory=lambda: np.empty((0, 3)))  # Rows of door index, x and y.
    forecast: DoorForecast = field(
        default_factory=lambda: DoorForecast(np.ones(1), *np.empty((2, 1, 0)))
    )
    # By door: the number of later sessions that can benefit from observing it.
    payback_sessions: Floats = field(default_factory=lambda: np.empty(0))
    policy: RoutePolicy = RoutePolicy()
    clock: float | None = None  # Unix time that the forecast is for.
    # By door: the probability of being closed one hour later.
    later_probabilities: Floats = field(default_factory=lambda: np.empty(0))

    def compute_peak_probabilities(self) -> Floats:
        """Return each door's probability of being closed now or in an hour, whichever is higher."""
        current = self.forecast.compute_marginals()
        return (
            np.maximum(current, self.later_probabilities)
            if len(self.later_probabilities)
            else current
        )

    def to_layers(self) -> Layers:
        return (
            encode_list(DOORS, self.cells)
            | encode_list(_MIXTURE, np.column_stack(self.forecast))
            | encode_list(_PAYBACKS, self.payback_sessions[:, None])
            | encode_list(_POLICY, np.array([astuple(self.policy)], float))
            | encode_list(_LATER, self.later_probabilities[:, None])
            | encode_clock(self.clock)
        )

    @classmethod
    def from_layers(cls, layers: Layers) -> "DoorPriors":
        """Decode the `layers` of `to_layers`. Without a mixture layer, there are no doors."""
        if _MIXTURE not in layers:
            return cls()
        cells = decode_list(layers.get(DOORS), 3)
        mixture = decode_list(layers[_MIXTURE], 1 + 2 * count_doors(cells))
        row = decode_list(layers[_POLICY], len(astuple(RoutePolicy())))[0]
        policy = RoutePolicy(
            *(
                type(default)(value)
                for default, value in zip(astuple(RoutePolicy()), row, strict=True)
            )
        )
        forecast = DoorForecast(mixture[:, 0], *np.split(mixture[:, 1:], 2, axis=1))
        paybacks = decode_list(layers.get(_PAYBACKS), 1)[:, 0]
        later = decode_list(layers.get(_LATER), 1)[:, 0]
        return cls(cells, forecast, paybacks, policy, decode_clock(layers.get(CLOCK)), later)


def count_doors(cells: Floats) -> int:
    """Return the number of doors in `cells`, whose rows are door index, x and y."""
    return int(cells[:, 0].max(initial=-1)) + 1


def rasterise_doors(cells: Floats, window: GridWindow) -> Ints:
    """Return a grid on `window` with the door index at each of `cells`, and -1 elsewhere."""
    rows, columns = window.compute_indices(cells[:, 1:])
    inside = (rows >= 0) & (rows < window.rows) & (columns >= 0) & (columns < window.columns)
    labels = np.full(window.shape, -1, np.int32)
    labels[rows[inside], columns[inside]] = cells[inside, 0]
    return labels


def compute_door_centres(cells: Floats) -> Floats:
    """Return the centroid (doors, 2) of each door's `cells`."""
    doors = range(count_doors(cells))
    return np.array([cells[cells[:, 0] == door, 1:].mean(axis=0) for door in doors]).reshape(-1, 2)


def split_times(unix_s: Floats) -> Floats:
    """Split `unix_s` into rows of days and seconds, which fit float32. NaN gives -1 seconds."""
    days, seconds = np.divmod(np.nan_to_num(unix_s), _DAY_S)
    return np.column_stack((days, np.where(np.isnan(unix_s), -1, seconds)))


def join_times(rows: Floats) -> Floats:
    """Return the Unix times of `rows`; the inverse of `split_times`."""
    return np.where(rows[:, 1] < 0, np.nan, rows[:, 0] * _DAY_S + rows[:, 1])


def encode_clock(unix_s: float | None) -> Layers:
    """Encode `unix_s` as the clock layer; no layer if it is None."""
    return {} if unix_s is None else encode_list(CLOCK, split_times(np.array([unix_s])))


def decode_clock(layer: Raster | None) -> float | None:
    """Return the Unix time in the clock `layer`, or None if there is none."""
    return next(iter(join_times(decode_list(layer, 2)).tolist()), None)


def decode_choices(layer: Raster | None) -> tuple[RouteChoice, ...]:
    """Return the route choices in `layer`, one for each row."""
    return tuple(RouteChoice(*row) for row in decode_list(layer, len(RouteChoice._fields)).tolist())
