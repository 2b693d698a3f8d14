"""What several siblings' findings come to, in the area that borrows. Each counts as one session."""

import math

import numpy as np

from mtrl_ros.common.arrays import Ints
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.contact.known_outlines import learn_outlines
from mtrl_ros.mapping.contact.outline import AGE, FOUND, PROVEN, Outline, contacts
from mtrl_ros.mapping.sharing.congruence import FloorPlan
from mtrl_ros.mapping.sharing.findings import Findings, Lender
from mtrl_ros.mapping.update import CELL_M

_PLINTH_M = 0.12  # how far a low edge may stand out from a wall or from mapped furniture


def pooled_outlines(
    robot: Robot, own: Lender, lenders: list[Lender], findings: Findings
) -> list[Outline]:
    """The outlines that the borrower would have, had it been each of its siblings for a day.

    Its `own` findings are the last day, so they have the last word.
    """
    days = [(each, findings.touches) for each in (*lenders, own)]
    # What is plainly no guest's needs no second area to agree, so the best known counts twice.
    best = max((*lenders, own), key=lambda each: each.holds(findings.touches[:, :2]).sum())
    is_built_in = best.plan.depth_m(contacts(findings.touches, robot.radius_m)) < _PLINTH_M
    days.insert(0, (best, findings.touches[is_built_in | (findings.touches[:, FOUND] >= PROVEN)]))
    outlines: tuple[Outline, ...] = ()
    for lender, touches in days:
        trail, posts = lender.lent(findings.trail), lender.lent(findings.posts)
        outlines = learn_outlines(robot, outlines, lender.lent_touches(touches), trail, posts)
        for each in outlines:
            each.touches[:, AGE] += 1
    return list(outlines)


def pooled_feet(plan: FloorPlan, lenders: list[Lender], findings: Findings) -> tuple[Raster, Ints]:
    """The least radius of the feet, as `Observations.base`, and how many siblings have one."""
    window = plan.window.resample(COARSE * CELL_M)
    points = window.compute_all_centres()
    radii = np.array(
        [each.under(findings.feet.sample_window(each.plan.window), points) for each in lenders]
    )
    radii = radii.reshape(-1, *window.shape)
    radii[:, ~plan.holds(points)] = math.nan
    # A shoe beside a foot makes it seem larger. One that is assumed too small costs only a bump.
    least = np.fmin.reduce(radii, axis=0, initial=math.nan)
    return Raster(window, least.astype(np.float32)), (radii > 0).sum(axis=0)
