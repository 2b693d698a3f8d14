"""Tests planner components against exhaustive or independent solutions."""

import itertools

import numpy as np
import pytest

from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.contact.shapes import sample_shapes, share_inside
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.coverage.tour.grid import (
    CELL_M2,
    create_grid,
    rasterise_difference,
    rasterise_path,
)
from mtrl_ros.planning.coverage.tour.ordering import drop_unprofitable_strokes, find_tour
from mtrl_ros.planning.polyline import (
    compute_arc_lengths,
    join_paths,
    remove_collinear_points,
    split_path,
    subdivide_path,
)

WINDOW = GridWindow(CELL_M, -40, -40, 200, 200)


def make_coverage_grid():
    return create_grid(WINDOW, np.ones(WINDOW.shape, bool), 0.15)


def make_cost_matrix(points):
    link_s = np.linalg.norm(points[:, None] - points, axis=-1).astype(np.float32)
    np.fill_diagonal(link_s, np.inf)
    return link_s


def compute_tour_cost(link_s, tour):
    return link_s[tour[::2], tour[1::2]].sum()


@pytest.mark.parametrize("seed", range(8))
def test_small_tours_are_within_3_percent_of_optimum(seed):
    link_s = make_cost_matrix(np.random.default_rng(seed).uniform(0, 5, (12, 2)))
    tour = find_tour(link_s, 0, seed)
    assert sorted(tour) == list(range(12))
    assert (tour[0], tour[-1]) == (10, 11)
    assert (tour[1:-1:2] ^ tour[2:-1:2] == 1).all()
    best = min(
        compute_tour_cost(
            link_s,
            [
                10,
                *(
                    2 * k + (flip ^ end)
                    for k, flip in zip(order, flips, strict=True)
                    for end in (0, 1)
                ),
                11,
            ],
        )
        for order in itertools.permutations(range(5))
        for flips in itertools.product((0, 1), repeat=5)
    )
    assert compute_tour_cost(link_s, tour) <= 1.03 * best


def test_distant_strokes_are_dropped_together_unless_profitable():
    endpoints = [(1, 0), (2, 0), (2, 9), (2.1, 9), (2.2, 9), (2.3, 9), (0, 0), (3, 0)]
    link_s, tour = make_cost_matrix(np.array(endpoints)), np.array([6, 0, 1, 2, 3, 4, 5, 7])
    assert drop_unprofitable_strokes(link_s, tour, np.array([5, 5, 5.0])).tolist() == [6, 0, 1, 7]
    assert (
        drop_unprofitable_strokes(link_s, tour, np.array([5, 10, 10.0])).tolist() == tour.tolist()
    )


@pytest.mark.parametrize("seed", range(8))
def test_rasterised_lane_has_true_area_at_any_angle_and_offset(seed):
    start = np.random.default_rng(seed).uniform(0, 0.1, 2)
    end = start + 3 * np.array([np.cos(seed * np.pi / 14), np.sin(seed * np.pi / 14)])
    cells = rasterise_path(make_coverage_grid(), np.array([start, end]), 1)
    assert cells * CELL_M2 == pytest.approx(3 * 0.3 + np.pi * 0.15**2, rel=0.015)


@pytest.mark.parametrize("seed", range(8))
def test_incremental_rasterisation_equals_full_rasterisation(seed):
    rng = np.random.default_rng(seed)
    old = rng.uniform(0, 3, (12, 2))
    new = np.concatenate((old[:5], rng.uniform(0, 3, (2, 2)), old[7:]))
    edited, fresh = make_coverage_grid(), make_coverage_grid()
    rasterise_path(edited, old[1:], 1)
    rasterise_path(fresh, new[1:], 1)
    assert np.flatnonzero(rasterise_difference(edited, old, new)).tolist() == [4, 5, 6, 7]
    np.testing.assert_array_equal(edited.passes, fresh.passes)


@pytest.mark.parametrize("seed", range(8))
def test_splitting_and_joining_path_is_lossless(seed):
    rng = np.random.default_rng(seed)
    path = rng.uniform(0, 3, (6, 2))
    before, after = split_path(path, at_m := rng.uniform(0, compute_arc_lengths(path)[-1]))
    assert compute_arc_lengths(before)[-1] == pytest.approx(at_m)
    fine = subdivide_path(joined := join_paths(before, after), np.full(len(joined) - 1, 0.3))
    assert np.diff(compute_arc_lengths(fine)).max() <= 0.3 + 1e-9
    np.testing.assert_array_equal(remove_collinear_points(fine), path)


def test_contacts_on_four_sides_infer_enclosed_box():
    contacts = [
        (-0.57, 0, 0),
        (0.57, 0.1, np.pi),
        (0.2, -0.37, np.pi / 2),
        (-0.2, 0.37, -np.pi / 2),
    ]
    contacts = np.column_stack((contacts, np.full(4, 0.3)))
    shapes = sample_shapes(contacts, contacts[:, :2].copy(), 0.17, None, 0)
    points = np.array([[(0.0, 0.0), (0.3, 0.0), (0.0, 0.12), (0.46, 0.0), (0.0, -0.3)]])
    np.testing.assert_allclose(share_inside(shapes, points, 0.0)[0], [1, 1, 1, 0, 0], atol=0.15)
