"""An area that lies outside the map is reported, and does not affect the others."""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import simulate_day
from rooms import make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.sim.options import Options

CORNERS = np.array([(0, 0), (1.6, 0), (1.6, 1.2), (0, 1.2)])
OFFSETS_M = {"east": (6, 0), "south": (0, -9), "far": (-4000, 3000)}


def create_world(rules):
    areas = (
        Area("kitchen", CORNERS),
        *(Area(name, CORNERS + offset, rules) for name, offset in OFFSETS_M.items()),
        Area("stairs", CORNERS - 20, Rules(access=Access.KEEP_OUT)),
        Area("ramp", CORNERS + 20, Rules(access=Access.CROSS, speed_m_s=0.1)),
    )
    return replace(make_room(1.6, 1.2), areas=areas)


@pytest.mark.parametrize(
    ("rules", "options", "expected_outcome"),
    [
        (Rules(), Options(), "done"),
        (Rules(passes=2), Options(), "done"),
        (Rules(), Options(clean=("kitchen", *OFFSETS_M)), "partial"),
    ],
    ids=["whole floor", "area by area", "by name"],
)
def test_area_outside_the_map_is_missed(store, rules, options, expected_outcome):
    summary = simulate_day(create_world(rules), 1, store, options).summary
    assert summary.outcome == expected_outcome
    results = {result.name: (result.outcome, result.cause) for result in summary.areas}
    assert results.pop("kitchen")[0] == "done"
    assert results == dict.fromkeys(OFFSETS_M, ("missed", "unreachable"))


def test_job_with_only_an_area_outside_the_map_is_refused():
    with pytest.raises(MtrlError, match="holds none of the floor"):
        simulate_day(create_world(Rules()), 1, options=Options(clean=("east",)))
