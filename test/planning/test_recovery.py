"""Tests `RecoverySequence` directly, on synthetic rooms."""

import numpy as np
import pytest
from synthetic_rooms import DOCK, make_router, make_two_room_update, make_update

from mtrl_ros.mapping.update import FADED_COST, FRESH_COST, INFERRED_COST
from mtrl_ros.planning.recovery.hypotheses import find_barriers, open_gaps
from mtrl_ros.planning.recovery.retrace import plan_retrace
from mtrl_ros.planning.recovery.sequence import RecoveryAction, RecoverySequence, is_boxed_in

TIMEOUT_S = 10.0
START, FAR_ROOM = np.array(DOCK[:2]), np.array([2.5, 0.7])
IN_DOOR = np.array([1.65, 0.7])
EXIT_PATH = np.array([IN_DOOR, (0.8, 0.7)])


def find_door_barriers(costmap):
    masks = (
        costmap.lattice.find_reachable_cells(costmap.field, point) for point in (START, FAR_ROOM)
    )
    return list(find_barriers(costmap, *masks))


def get_cost_sum(costmap):
    """Return the sum of the finite costs, which each virtual obstacle increases."""
    return costmap.cost[np.isfinite(costmap.cost)].sum()


def count_stops_until_virtual_obstacle(costmap, *, bumped=False):
    recovery, initial_cost = RecoverySequence(TIMEOUT_S), get_cost_sum(costmap)
    for stop_count in range(1, 20):
        recovery.on_stop(costmap, EXIT_PATH, bumped=bumped)
        if get_cost_sum(costmap) > initial_cost:
            return stop_count
    return None


def open_narrow_gap():
    """Return a costmap and router with an override through a gap that hypotheses narrow."""
    jambs = [((1.6, 0.4, 1.7, 0.525), INFERRED_COST), ((1.6, 0.875, 1.7, 1.0), INFERRED_COST)]
    walls = [(1.6, 0, 1.7, 0.4), (1.6, 1.0, 1.7, 1.4)]
    costmap, router = make_router(make_update(3.3, 1.4, walls=walls, obstacles=jambs))
    assert router.plan_to_goal(FAR_ROOM) is None
    assert open_gaps(costmap, START)
    router.update_values()
    assert router.plan_to_goal(FAR_ROOM) is not None
    return costmap, router


def test_faded_barrier_is_overridden_at_once():
    costmap, router = make_router(make_two_room_update(FADED_COST))
    assert router.plan_to_goal(FAR_ROOM) is None
    recovery, barriers = RecoverySequence(TIMEOUT_S), find_door_barriers(costmap)
    assert (
        recovery.select_action(costmap, barriers, 0.0, is_enclosed=False) is RecoveryAction.REPLAN
    )
    router.update_values()
    assert router.plan_to_goal(FAR_ROOM) is not None


def test_fresh_barrier_is_awaited_until_timeout_and_again_after_reset():
    costmap, _ = make_router(make_two_room_update(FRESH_COST))
    recovery, barriers = RecoverySequence(TIMEOUT_S), find_door_barriers(costmap)

    def select_action(now_s):
        return recovery.select_action(costmap, barriers, now_s, is_enclosed=False)

    assert select_action(5.0) is select_action(15.0) is RecoveryAction.WAIT
    assert select_action(15.1) is RecoveryAction.GIVE_UP
    recovery.reset_barriers()
    assert select_action(16.0) is RecoveryAction.WAIT


def test_closed_door_is_awaited_only_by_enclosed_robot():
    costmap, _ = make_router(make_two_room_update(np.inf))
    recovery = RecoverySequence(TIMEOUT_S)
    assert not find_door_barriers(costmap)
    assert recovery.select_action(costmap, [], 1.0, is_enclosed=False) is RecoveryAction.GIVE_UP
    assert recovery.select_action(costmap, [], 2.0, is_enclosed=True) is RecoveryAction.WAIT
    assert recovery.select_action(costmap, [], 12.1, is_enclosed=True) is RecoveryAction.GIVE_UP


def test_stop_count_is_reset_only_at_new_position():
    costmap, _ = make_router(make_two_room_update())
    recovery = RecoverySequence(TIMEOUT_S)
    recovery.update_position(IN_DOOR)
    for _ in range(14):
        assert not recovery.is_stuck
        recovery.on_retrace_stop(costmap, IN_DOOR)
    recovery.update_position(IN_DOOR + 0.1)
    assert recovery.is_stuck
    recovery.update_position(FAR_ROOM)
    assert not recovery.is_stuck


def test_retrace_is_rate_limited_unless_it_was_stopped():
    costmap, _ = make_router(make_two_room_update())
    recovery = RecoverySequence(TIMEOUT_S)
    assert [recovery.claim_retrace(now_s) for now_s in (0.0, 5.0, 10.1)] == [True, False, True]
    retries = []
    for _ in range(5):
        recovery.on_retrace_stop(costmap, IN_DOOR)
        retries.append(recovery.claim_retrace(11.0))
    assert retries == [True, True, True, True, False]


@pytest.mark.parametrize(("bumped", "expected_count"), [(False, 3), (True, 6)])
def test_repeated_stops_add_virtual_obstacle(bumped, expected_count):
    costmap, _ = make_router(make_two_room_update())
    assert count_stops_until_virtual_obstacle(costmap, bumped=bumped) == expected_count


def test_stops_in_overridden_gap_get_twice_as_many_attempts():
    assert count_stops_until_virtual_obstacle(open_narrow_gap()[0]) == 6


def test_virtual_obstacle_does_not_block_retrace_out_of_overridden_gap():
    costmap, router = open_narrow_gap()
    assert count_stops_until_virtual_obstacle(costmap)
    router.update_values()
    assert router.plan_to_goal(IN_DOOR) is None
    path = plan_retrace(costmap, router, np.linspace((0.6, 0.7), IN_DOOR, 100))
    assert path[0] == pytest.approx(IN_DOOR)
    assert router.plan_to_goal(path[-1]) is not None


@pytest.mark.parametrize(("size_m", "expected"), [(0.35, True), (0.5, True), (1.0, False)])
def test_robot_is_boxed_in_only_with_almost_no_reachable_floor(size_m, expected):
    costmap, _ = make_router(make_update(size_m, size_m))
    assert is_boxed_in(costmap, np.full(2, size_m / 2)) == expected
