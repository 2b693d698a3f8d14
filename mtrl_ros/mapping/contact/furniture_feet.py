"""The round or spoked foot of a lamp or an office chair, which goes wherever its post is seen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import wrap_angle
from mtrl_ros.common.raster import Raster, combine_rasters, prefer_later
from mtrl_ros.mapping.cells import COARSE, PASSED
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.outline import contacts, nearest_m
from mtrl_ros.mapping.contact.posts import ROAM_M, SAME_POST_M, SIGHT_M, Posts
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.observations import merge_rasters
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import CELL_M, FADED_COST, INFERRED_COST

_SMALLEST_M, _LARGEST_M = 0.08, 0.42  # a foot's radius, from a lamp's to an office chair's
_USUAL_M = 0.25  # halfway between
_LEGS_APART_M = 0.6  # the most between neighbouring legs of one chair
_BARE_M = 0.12  # a post has no foot if the body has come this near it
_SPOKE_DOUBT_M = 0.1  # how much longer than its foot's radius so far a spoke may prove to be


@dataclass(eq=False)
class _Foot:
    centre: Floats
    radius_m: float
    rim: Floats | None = None  # where it was touched today; None if it is only remembered

    @property
    def felt(self) -> bool:
        return self.rim is not None

    def under(self, post: Floats) -> "_Foot":
        """A post seen from one side seems nearer than it is, so a small shift resizes the foot."""
        if self.rim is None:
            return _Foot(post, self.radius_m)
        if math.dist(post, self.centre) > CELL_M:  # it was pushed
            return _Foot(post, self.radius_m, self.rim + post - self.centre)
        return _Foot(post, math.dist(post, self.rim), self.rim)


class FurnitureFeet:
    """Avoids a disc under each post whose foot was bumped today, or is remembered.

    A lone post does not show how it is turned, so the disc holds spokes at any angle.
    """

    def __init__(
        self,
        radius_m: float,
        contacts: ContactLayer,
        posts: Posts,
        priors: Priors,
        sizes: AreaSizes,
    ) -> None:
        self._radius_m, self._contacts, self._posts = radius_m, contacts, posts
        self._sizes = sizes
        self._trusted, self._remembered = priors.base, priors.base_remembered
        self._own = merge_rasters(priors.base_remembered, priors.base, prefer_later)
        self._feet: list[_Foot] = []
        self._unexplained: Floats = np.empty((0, 4))

    def explain(self, touch: Floats) -> bool:
        """Take a touch for a post's foot, if the post is straight behind it or usually has one."""
        posts = self._posts.look(touch[:2])
        for post in posts:
            if _neighbours(post, posts) > 1:
                continue
            radius_m = self._rim_m(touch, post) or self._spoke_m(touch, post, posts)
            if not _SMALLEST_M < radius_m < _LARGEST_M or self._is_rash(touch, post, radius_m):
                continue
            if known := self._foot_at(post):
                self._drop(known)
            rim = post + (touch[:2] - post) * radius_m / math.dist(post, touch[:2])
            self._add(_Foot(post, radius_m, rim))
            return True
        self._unexplained = np.vstack((self._unexplained, touch))
        return False

    def look(self, here: Floats, posts: list[Floats]) -> None:
        """Put a foot under each post in sight that is known or remembered to have one."""
        for post in posts:
            if foot := self._foot_at(post):
                if math.dist(post, foot.centre) > CELL_M / 3:
                    self._drop(foot)
                    self._add(foot.under(post))
            elif radius_m := self._assumed_m(post, posts):
                self._add(_Foot(post, radius_m))
        for foot in [foot for foot in self._feet if foot.felt]:
            if not self._posts.stands(foot.centre):  # it was rolled away
                self._drop(foot)
        for foot in [foot for foot in self._feet if not foot.felt]:
            there = any(math.dist(post, foot.centre) <= SAME_POST_M for post in posts)
            in_sight = math.dist(foot.centre, here) < SIGHT_M - _LEGS_APART_M
            if in_sight and not (there and self._assumed_m(foot.centre, posts)):
                self._drop(foot)

    def found(self) -> Raster:
        """As `observed`, with what is remembered."""
        today = self.observed()
        return combine_rasters(self._own, today, prefer_later) if self._own else today

    def borrow(self, radii: Raster, trusted: Mask) -> None:
        """Take the siblings' feet for remembered ones, where an area has no memory of its own."""
        free = (
            np.isnan(self._own.sample_window(radii.window)) if self._own else np.ones_like(trusted)
        )
        lent = replace(radii, values=np.where(free, radii.values, np.float32(np.nan)))
        self._remembered = merge_rasters(self._remembered, lent, prefer_later)
        # Too small a radius ends an older loan, and is not the 0 of a bare post.
        assumed = np.where(trusted, lent.values, np.minimum(lent.values, _SMALLEST_M / 2))
        self._trusted = merge_rasters(self._trusted, replace(lent, values=assumed), prefer_later)

    def observed(self) -> Raster:
        """The radius of the feet felt today round where they stood, and 0 at bare posts."""
        window = self._contacts.window.coarsen(COARSE)
        felt = [foot for foot in self._feet if foot.felt]
        bare = []
        for post in self._posts.seen:
            if self._foot_at(post) is None and self._is_bare(post):
                bare.append((post, _BARE_M, 0.0))
            elif self._foot_at(post) is None and (radius_m := self._spokes_m(post)):
                felt.append(_Foot(post, radius_m))
        discs = [
            (foot.centre, reach_m, foot.radius_m)
            for reach_m in (ROAM_M, ROAM_M / 3)
            for foot in felt
        ]
        radii = np.full(window.shape, np.nan, np.float32)
        for centre, reach_m, radius_m in discs + bare:
            area = window.crop_to_points(centre[None], reach_m)
            radii[window.get_slices(area)][area.compute_disc_mask(centre, reach_m)] = radius_m
        return Raster(window, radii)

    def _is_rash(self, touch: Floats, post: Floats, radius_m: float) -> bool:
        """In a small area, a foot is larger than expected only once a second side has shown it.

        The first touch may be of a bag beside it.
        """
        if self._sizes.reach(post) == 1:
            return False
        known = self._foot_at(post)
        expected_m = known.radius_m if known else _usual_m(self._remembered, post, []) or _USUAL_M
        as_far = nearest_m(self._unexplained, self._radius_m, post) - radius_m
        sides = self._unexplained[np.abs(as_far) < SAME_POST_M, :2] - post
        # More than 60 degrees apart.
        is_shown = sides @ (touch[:2] - post) < 0.5 * (radius_m + self._radius_m) ** 2
        return radius_m > expected_m + 2 * CELL_M and not is_shown.any()

    def _rim_m(self, touch: Floats, post: Floats) -> float:
        """The foot's radius if the touch was on its rim, with the post straight behind; or 0."""
        x, y, bearing, half_zone = touch
        radius_m, known = math.dist(post, (x, y)) - self._radius_m, self._foot_at(post)
        aside = abs(wrap_angle(math.atan2(post[1] - y, post[0] - x) - bearing))
        if aside > half_zone + 0.1 or not _SMALLEST_M < radius_m < _LARGEST_M:
            return 0.0
        if known and known.felt and abs(known.radius_m - radius_m) > SAME_POST_M:
            return 0.0
        return 0.0 if self._was_entered(post, radius_m) else radius_m

    def _spoke_m(self, touch: Floats, post: Floats, posts: list[Floats]) -> float:
        """The foot's radius if the touch was on a spoke of one that is known; or 0."""
        known = self._foot_at(post)
        radius_m = known.radius_m if known else _usual_m(self._remembered, post, posts)
        reach_m = float(nearest_m(touch[None], self._radius_m, post)[0])
        if not radius_m or reach_m > radius_m + _SPOKE_DOUBT_M or self._is_bare(post):
            return 0.0
        return max(radius_m, reach_m)

    def _spokes_m(self, post: Floats) -> float:
        """The length of a lone post's spokes, if it was touched from several sides; or 0."""
        reach_m = nearest_m(self._unexplained, self._radius_m, post)
        near = reach_m < _LARGEST_M
        sides = contacts(self._unexplained[near], self._radius_m) - post
        if _neighbours(post, list(self._posts.seen)) > 1 or not (sides @ sides.T < 0).any():
            return 0.0
        return float(reach_m[near].max())

    def _assumed_m(self, post: Floats, posts: list[Floats]) -> float:
        """The radius of the foot that is taken on trust under a post, or 0."""
        radius_m = _usual_m(self._trusted, post, posts)
        return 0.0 if not radius_m or self._was_entered(post, radius_m) else radius_m

    def _foot_at(self, post: Floats) -> _Foot | None:
        return next(
            (foot for foot in self._feet if math.dist(foot.centre, post) <= SAME_POST_M), None
        )

    def _is_bare(self, post: Floats) -> bool:
        return self._was_entered(post, _BARE_M + CELL_M)

    def _was_entered(self, centre: Floats, radius_m: float) -> bool:
        return self._contacts.flagged(centre, radius_m - CELL_M, PASSED)

    def _add(self, foot: _Foot) -> None:
        self._feet.append(foot)
        radius_m = foot.radius_m + CELL_M / 3  # the outermost cells' centres lie within the rim
        borrowed = not (foot.felt or (self._own and self._own.sample_point(foot.centre) > 0))
        cost = FADED_COST if foot.felt else INFERRED_COST
        self._contacts.put_disc(foot, foot.centre, radius_m, cost, borrowed=borrowed)

    def _drop(self, foot: _Foot) -> None:
        self._feet.remove(foot)
        self._contacts.remove(foot)


def _usual_m(radii: Raster | None, post: Floats, posts: list[Floats]) -> float:
    """The radius of the foot remembered under a post, or 0. Posts that moved together are legs."""
    if radii is None or not (radius_m := radii.sample_point(post)) >= _SMALLEST_M:
        return 0.0
    moved = [other for other in posts if radii.sample_point(other) != 0]
    return 0.0 if _neighbours(post, moved) else radius_m


def _neighbours(post: Floats, posts: list[Floats]) -> int:
    """How many others stand as near as the legs of one chair do."""
    return sum(SAME_POST_M < math.dist(post, other) < _LEGS_APART_M for other in posts)
