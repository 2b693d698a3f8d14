"""Tests keepout areas, and the speed limits of areas and masks."""

import numpy as np
import pytest
from factories import write_map
from lockstep_helpers import make_idle_robot, run_for
from PIL import Image
from rooms import make_room
from wing import make_rectangle

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.records.area import Access, Area, Rules
from mtrl_ros.common.robot import Robot
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.mapping.bounds.speed_mask import SpeedScale

FRAME = Pose(0.31, -0.12, 0.4)
ROBOT = Robot()
KEEP_OUT = Rules(access=Access.KEEP_OUT)
ERRAND = Request("room", goal=FRAME.compose(Pose(2.6, 0.4)))


def make_area(rules, *bounds):
    return Area("nursery", FRAME.transform_points(make_rectangle(*bounds)), rules)


def start_job(store, request, *areas, height_m=1.6):
    store.set_areas("room", areas)
    run = make_idle_robot(make_room(3.0, height_m, frame=FRAME), store=store)
    run.queue.submit_goal(PendingGoal(request))
    run_for(run, 1)
    return run


def get_positions_and_speeds(run):
    """Return each step's end position in the room's frame, and its speed."""
    rows = run.sim.get_trajectory()
    steps = np.diff(rows[:, :3], axis=0)
    return FRAME.inverse().transform_points(rows[1:, 1:3]), np.hypot(*steps[:, 1:].T) / steps[:, 0]


def compute_box_distance_m(points, left, bottom, right, top):
    return np.linalg.norm(points - points.clip((left, bottom), (right, top)), axis=1)


@pytest.mark.parametrize("width_m", [0.5, 0.004], ids=["a block", "a line"])
def test_errand_avoids_keepout_area(store, width_m):
    bounds = 1.2, -0.1, 1.2 + width_m, 0.8
    run = start_job(store, ERRAND, make_area(KEEP_OUT, *bounds))
    assert run_for(run, 60).outcome == "done"
    assert compute_box_distance_m(get_positions_and_speeds(run)[0], *bounds).min() > ROBOT.radius_m


def test_start_inside_keepout_area_reports_area_name(store):
    store.set_areas("room", [make_area(KEEP_OUT, 0, 0, 1, 1)])
    with pytest.raises(MtrlError, match="in the keepout area 'nursery'"):
        make_idle_robot(make_room(3.0, 1.6, frame=FRAME), store=store).session.start_job(ERRAND)


@pytest.mark.parametrize("limit_m_s", [0.05, 0.15])
def test_robot_slows_before_footprint_enters_slow_area(store, limit_m_s):
    bounds = 1.2, -0.1, 1.8, 1.7
    run = start_job(store, ERRAND, make_area(Rules(speed_m_s=limit_m_s), *bounds))
    expected_s = run.queue.get_state().remaining_s
    summary = run_for(run, 60)
    points, speeds = get_positions_and_speeds(run)
    assert (summary.outcome, summary.bumps) == ("done", 0)
    assert (
        speeds[compute_box_distance_m(points, *bounds) < ROBOT.radius_m - 0.03].max()
        < limit_m_s + 1e-3
    )
    assert speeds[points[:, 0] > 2.1].max() > 0.9 * ROBOT.cruise_m_s
    assert summary.time_s == pytest.approx(expected_s, abs=3.0)
    assert np.nanmin(run.session.metrics.observations.grip.values) == 1


def test_route_avoids_slow_area_when_detour_is_faster(store):
    bounds = 1.2, -0.1, 1.8, 0.7
    run = start_job(store, ERRAND, make_area(Rules(speed_m_s=0.05), *bounds))
    assert run_for(run, 18).outcome == "done"
    assert compute_box_distance_m(get_positions_and_speeds(run)[0], *bounds).min() > 0.1


def test_speed_mask_received_during_job_applies_and_its_floor_is_cleaned(store):
    run = start_job(store, Request("room"), height_m=1.0)
    mask = OccupancyMap(np.full((30, 20), 70, np.int8), 0.05, FRAME.compose(Pose(2.2, -0.2)))
    run.backend.planner.set_speed_mask(SpeedScale().compute_limits(mask, ROBOT))
    summary = run_for(run, 200)
    points, speeds = get_positions_and_speeds(run)
    assert (summary.outcome, summary.coverage > 0.97) == ("done", True)
    assert speeds[points[:, 0] > 2.1].max() == pytest.approx(0.3 * ROBOT.cruise_m_s, abs=1e-3)


def write_mask(directory, pixels, **meta):
    image = Image.fromarray(np.array([pixels], np.uint8))
    settings = {"resolution": 0.5, "origin": [0, 0, 0], "free_thresh": 0.0, "occupied_thresh": 1.0}
    return write_map(directory, image, **settings | meta)


@pytest.mark.parametrize(
    ("meta", "scale", "pixels", "speeds_m_s"),
    [
        ({"mode": "scale"}, SpeedScale(), [153, 255, 64, 0], [0.18, np.inf, 0.075, np.inf]),
        ({"mode": "scale", "free_thresh": 0.2}, SpeedScale(), [102, 210], [0.15, np.inf]),
        ({"mode": "scale", "negate": 1}, SpeedScale(1, 0.0, 1.0), [102, 0], [0.12, np.inf]),
        ({"mode": "raw"}, SpeedScale(2, 0.0, 0.01), [20, 0, 255, 5], [0.2, np.inf, np.inf, 0.05]),
        ({"occupied_thresh": 0.65}, SpeedScale(2, 0.1, 0.0), [0, 255], [0.1, np.inf]),
    ],
)
def test_speed_mask_values_match_nav2_semantics(tmp_path, meta, scale, pixels, speeds_m_s):
    limits = scale.load_limits(write_mask(tmp_path, pixels, **meta), ROBOT)
    actual = [
        limits.sample_point(np.array([0.5 * index + 0.25, 0.25])) for index in range(len(pixels))
    ]
    assert np.where(np.isnan(actual), np.inf, actual) == pytest.approx(speeds_m_s)


def test_marked_mask_without_limits_is_rejected_and_blank_mask_is_accepted(tmp_path):
    with pytest.raises(MtrlError, match=r"room\.yaml: .*mode: scale"):
        SpeedScale().load_limits(write_mask(tmp_path, [153, 255, 0]), ROBOT)
    assert SpeedScale().load_limits(write_mask(tmp_path, [255, 255], mode="scale"), ROBOT) is None


@pytest.mark.parametrize("resolution_m", [0.01, 0.04, 0.05])
def test_one_pixel_line_in_rotated_mask_has_no_gaps(resolution_m):
    cells = np.zeros((200, 200), np.int8)
    cells[:, 100], cells[0, 0], cells[-1, -1] = 50, 50, 50
    mask = OccupancyMap(cells, resolution_m, FRAME)
    limits = SpeedScale().compute_limits(mask, ROBOT)
    slow = limits.window.compute_centres(*np.nonzero(np.isfinite(limits.values)))
    line = mask.compute_centres(np.arange(200), np.full(200, 100))
    assert np.linalg.norm(line[:, None] - slow, axis=-1).min(axis=1).max() < 0.07
