"""Lends an area its siblings' findings when the robot enters it, and sets the trust in each."""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.cells import PASSED, downsample_any
from mtrl_ros.mapping.contact.furniture_feet import FurnitureFeet
from mtrl_ros.mapping.contact.known_outlines import KnownOutlines
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.trust import AreaSizes, most_trusted_m2
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.sharing.congruence import Congruence
from mtrl_ros.mapping.sharing.findings import Findings, Lender
from mtrl_ros.mapping.sharing.jury import AGREEING, Jury
from mtrl_ros.mapping.sharing.pooling import pooled_feet, pooled_outlines
from mtrl_ros.mapping.sharing.siblings import Siblings

_MOST_BEGUN = 30  # each takes one look at the start of a stage
_STRIDE = 10  # points of a trail; a cleaned area holds hundreds
_CLEANED_BEFORE = 0.5  # of an area's floor; an errand drives over less


class Loans:
    """`FurnitureFeet` and `KnownOutlines` avoid a loan as they do a memory, and never store it."""

    def __init__(
        self,
        robot: Robot,
        contacts: ContactLayer,
        priors: Priors,
        sizes: AreaSizes,
        feet: FurnitureFeet,
        outlines: KnownOutlines,
    ) -> None:
        self._robot, self._contacts, self._priors = robot, contacts, priors
        self._sizes, self._feet, self._outlines = sizes, feet, outlines
        self._siblings = Siblings(priors.areas, contacts)
        # Or the floor that an earlier stage left on trust would seem worth going back for.
        self._begun = self._siblings.areas_with(priors.cleaned[::_STRIDE])[:_MOST_BEGUN]
        self._area: Area | None = None
        self._candidates: list[Area] = []
        self._findings: Findings | None = None  # as they were on entering
        self._lenders: list[Lender] = []

    def look(self, here: Floats, trail: Trail) -> None:
        """Call every second: what the lidar shows of an area may settle which way round it is."""
        area = self._begun.pop() if self._begun else self._siblings.area_at(here)
        if area is None:
            return
        if area is not self._area and (alike := self._siblings.alike(area)):
            self._area, self._lenders = area, []
            self._findings = self._found(trail.get_points())
            self._candidates = self._siblings.most_telling(area, alike, self._findings)
        if area is self._area and self._candidates and self._findings:
            lenders = self._siblings.lenders(area, self._candidates, self._findings)
            if lenders != self._lenders:
                self._lenders = lenders
                self._lend(area, lenders, self._findings)

    def _found(self, trail: Floats) -> Findings:
        passed = downsample_any(self._contacts.cells.flags & PASSED > 0, 2)
        today = Raster(self._contacts.window.coarsen(2), (~passed).astype(np.float32))
        return Findings(
            *self._outlines.found(trail),
            self._feet.found(),
            tuple(filter(None, (today, self._priors.touched_today, self._priors.touched))),
        )

    def _lend(self, area: Area, lenders: list[Lender], findings: Findings) -> None:
        plan = self._siblings.plan(area)
        before = (
            self._priors.touched.sample_window(plan.window) == 0
            if self._priors.touched
            else ~plan.floor
        )
        # Trust lasts for an area's first clean. After that, each thing is felt for once.
        is_first = before[plan.floor].mean() < _CLEANED_BEFORE
        spare_m2 = most_trusted_m2(plan.floor_m2) * is_first
        jury = Jury(self._robot, self._sizes, plan, lenders, findings, spare_m2)
        own = Lender(area, plan, Congruence())
        outlines = pooled_outlines(self._robot, own, lenders, findings) if lenders else []
        self._outlines.borrow(area, [jury.judged(each) for each in outlines])
        radii, footed = pooled_feet(plan, lenders, findings)
        self._feet.borrow(radii, is_first & (footed >= AGREEING - 1))
