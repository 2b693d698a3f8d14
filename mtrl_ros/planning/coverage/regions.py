"""Splits the whole floor, one area or the dirtiest floor into regions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.job import Job
from mtrl_ros.mapping.cells import COARSE, downsample_any, upsample_mask
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.areas.floor import AreaFloor
from mtrl_ros.planning.coverage.budget import TimeBudget
from mtrl_ros.planning.coverage.dirt import (
    select_cells_within_budget,
    select_dirtiest_cells,
    smooth_dirt_density,
)
from mtrl_ros.planning.coverage.sections import find_sections
from mtrl_ros.planning.coverage.tour.lanes import estimate_main_direction
from mtrl_ros.planning.coverage.tracker import CoverageTracker

_BUDGET_ROUNDS = 4  # Times are only estimates, so spare time goes to the next dirtiest floor.
_MARGIN_M = 0.5  # Margin around a region's cells, so that the robot can turn within its window.


@dataclass(frozen=True)
class Region:
    """A part of the floor that is covered by one path."""

    window: GridWindow
    cells: Mask  # The cells of `window` to cover.
    direction: float  # Direction of the walls, in radians.
    finish: Floats | None  # The robot's next destination, if known.
    is_quick: bool = False  # A later region covers the same floor, so slivers can wait.
    is_revisit: bool = False  # Covered before, but a door may have opened since.
    thoroughness_scale: float = 1.0  # Multiplies the thoroughness.
    is_touch_up: bool = False  # Covered before, but too many slivers were left.
    is_parallel: bool = False  # All lanes are parallel to `direction`.
    straight: bool = False  # Lanes are not bent to save time.


def iter_floor_regions(
    costmap: Costmap, tracker: CoverageTracker, floors: list[AreaFloor], start: Floats, dock: Floats
) -> Iterator[Region]:
    """Yield regions over all the floor that `tracker` requests, in order from `start` to `dock`.

    Each has the mean thoroughness scale of `floors` over its cells. If there are several sections,
    each is yielded again as a revisit.
    """
    sections, centres = _find_reachable_sections(costmap, tracker, tracker.requested, start, dock)
    scales = np.ones(sections.shape)
    for floor in floors:
        scales[floor.to_lattice_mask(costmap)] = floor.compute_thoroughness_scale(tracker)
    for region in _iter_section_regions(
        costmap, sections, tracker.requested, [*centres[1:], dock], is_quick=False
    ):
        box = costmap.lattice.window.get_slices(region.window.coarsen(COARSE))
        cells = region.cells[::COARSE, ::COARSE] & tracker.reached[box]
        yield replace(
            region, thoroughness_scale=float(scales[box][cells].mean()) if cells.any() else 1.0
        )
    if len(centres) > 1:
        for region in _iter_section_regions(
            costmap, sections, tracker.requested, [dock] * len(centres), is_quick=False
        ):
            yield replace(region, is_revisit=True)


def iter_area_regions(
    costmap: Costmap,
    tracker: CoverageTracker,
    floor: AreaFloor,
    start: Floats,
    finish: Floats | None,
) -> Iterator[Region]:
    """Yield the regions of `floor`, in order from `start` to `finish`, which may be None."""
    cells = floor.to_lattice_mask(costmap)
    sections, centres = _find_reachable_sections(
        costmap, tracker, cells, start, start if finish is None else finish
    )
    yield from _iter_section_regions(
        costmap, sections, cells, [*centres[1:], finish], is_quick=False
    )


def iter_dirty_regions(
    costmap: Costmap,
    tracker: CoverageTracker,
    job: Job,
    dirt: Raster,
    start: Floats,
    budget: TimeBudget,
) -> Iterator[Region]:
    """Yield the regions to clean first, by the remembered `dirt` and the `budget` of `job`.

    They are ordered from `start`. Each is computed only when the previous one is finished.
    """
    dock = np.array(job.dock[:2])
    density = smooth_dirt_density(dirt.sample_window(costmap.lattice.window))
    sections, centres = _find_reachable_sections(costmap, tracker, tracker.requested, start, dock)
    for _ in range(_BUDGET_ROUNDS if job.time_budget_s else 1):
        remaining = downsample_any(tracker.update_reachable_cells(costmap.window), COARSE)
        dirty = remaining
        if job.time_budget_s:
            dirty = select_cells_within_budget(
                costmap, density, remaining, (budget.position, dock), budget.left_s
            )
        if covers_all := np.array_equal(dirty, remaining):
            dirty = select_dirtiest_cells(density, remaining) & job.dirt_first
        finishes = [*centres[1:], dock if job.time_budget_s else None]
        yield from _iter_section_regions(costmap, sections, dirty, finishes, is_quick=covers_all)
        if covers_all:
            break


def _find_reachable_sections(
    costmap: Costmap, tracker: CoverageTracker, cells: Mask, start: Floats, finish: Floats
) -> tuple[Ints, Floats]:
    states = tracker.reachable & cells[costmap.lattice.rows, costmap.lattice.columns]
    return find_sections(costmap, states, start, finish)


def _iter_section_regions(
    costmap: Costmap, sections: Ints, cells: Mask, finishes: list[Floats | None], is_quick: bool
) -> Iterator[Region]:
    coarse = costmap.lattice.window
    cells = cells & (costmap.lattice.states >= 0)
    for section, finish in enumerate(finishes):
        in_section = cells & (sections == section)
        if in_section.any():
            window = coarse.crop_to_points(
                coarse.compute_centres(*np.nonzero(in_section)), _MARGIN_M
            )
            fine = upsample_mask(in_section[coarse.get_slices(window)], COARSE)
            window = window.subdivide(COARSE)
            direction = estimate_main_direction(
                costmap.field.clearance_m[costmap.window.get_slices(window)]
            )
            yield Region(window, fine, direction, finish, is_quick)
