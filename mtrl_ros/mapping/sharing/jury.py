"""Which borrowed outlines are avoided on trust, which wait for a touch, and which are dropped."""

from dataclasses import replace

import numpy as np
from scipy import spatial

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.cells import upsample_mask
from mtrl_ros.mapping.contact.outline import (
    FOUND,
    PROVEN,
    TRUSTED,
    Outline,
    contacts,
    cover,
    placed,
)
from mtrl_ros.mapping.contact.trust import AreaSizes, hidden_by
from mtrl_ros.mapping.sharing.congruence import FloorPlan
from mtrl_ros.mapping.sharing.findings import Findings, Lender
from mtrl_ros.mapping.update import CELL_M

# Siblings that must have a thing for it to be trusted: two guests may leave shoes in one place.
# A post that is seen to be there is worth one of them.
AGREEING = 3
_DRIVEN_OVER = 0.6  # of a guess; less may be the doubt in its edge
_AT_IT_M = 0.1  # a touch this near a guess was of that thing


class Jury:
    """Weighs each guess by the siblings that have it, and by those that have bare floor there."""

    def __init__(
        self,
        robot: Robot,
        sizes: AreaSizes,
        plan: FloorPlan,
        lenders: list[Lender],
        findings: Findings,
        spare_m2: float,
    ) -> None:
        """`spare_m2` is the floor that may be left on trust, for all things together."""
        self._robot, self._sizes, self._plan, self._spare_m2 = robot, sizes, plan, spare_m2
        self._trusted = np.zeros(plan.window.subdivide(2).shape, bool)
        self._driven = [(each, findings.driven(each.plan.window)) for each in lenders]
        self._touched = [
            contacts(each.lent_touches(findings.touches), robot.radius_m) for each in lenders
        ]

    def judged(self, outline: Outline) -> Outline:
        touches = outline.touches.copy()
        trail = outline.pose.transform_points(outline.trail)
        for group in outline.groups(self._robot.radius_m):
            area, covered = cover(
                self._robot, placed(outline.pose, touches[group]), trail, self._sizes
            )
            points = area.compute_all_centres()[covered]
            if outline.has_post:  # it stands elsewhere in each sibling
                found, gone = int(touches[group, FOUND].max()) + 1, 0
            else:
                found, gone = self._votes(points)
            if gone >= found:
                touches[group, FOUND] = PROVEN - 1
            touches[group, TRUSTED] = found >= AGREEING and not gone and self._afford(points)
        return replace(outline, touches=touches)

    def _votes(self, points: Floats) -> tuple[int, int]:
        """How many siblings have a thing that covers these points, and how many have none."""
        if not len(points):
            return 0, 0
        guess = spatial.KDTree(points)
        met = [(guess.query(each)[0] < _AT_IT_M).any() for each in self._touched]
        gone = [each.under(driven, points).mean() > _DRIVEN_OVER for each, driven in self._driven]
        return int(np.greater(met, gone).sum()), int(np.sum(gone))

    def _afford(self, points: Floats) -> bool:
        """Trust one more thing, if the area would still be clean were they all missing."""
        trusted = self._trusted.copy()
        trusted[
            self._plan.window.subdivide(2).compute_indices(points[self._plan.holds(points)])
        ] = True
        if (
            hidden_by(trusted) & upsample_mask(self._plan.floor, 2)
        ).sum() * CELL_M**2 > self._spare_m2:
            return False
        self._trusted = trusted
        return True
