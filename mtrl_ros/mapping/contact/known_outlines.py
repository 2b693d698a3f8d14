"""Avoids the remembered outlines where they stand today, and learns them from today's touches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.outline import (
    AGE,
    FOUND,
    NEAR_M,
    PROVEN,
    TOUCH_COLUMNS,
    TRUSTED,
    Outline,
    contacts,
    cover,
    nearest_m,
    placed,
    refuted,
)
from mtrl_ros.mapping.contact.post_frames import locate, moved_to, new_outline, with_posts_of
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.update import ASSUMED_COST, CELL_M, INFERRED_COST

_LONGEST_FOOT_M = 0.8  # from its post
_PART_OF_M = 0.3  # a touch this near a remembered one is of the same thing
_MOST_POSTS, _MOST_TOUCHES = 100, 1000  # bound the time that a stage takes to start and to end
_REDRAWN_M, _REDRAWN_RAD = CELL_M / 4, 0.015  # a smaller move of a frame changes few cells


class _State(Enum):
    DOUBTED = auto()  # one touch will confirm it
    TRUSTED = auto()
    CONFIRMED = auto()
    REFUTED = auto()  # it was touched where it should not be, so it is felt out afresh


_COSTS = {_State.TRUSTED: ASSUMED_COST, _State.CONFIRMED: INFERRED_COST}
_UNTOUCHED = _State.DOUBTED, _State.TRUSTED


@dataclass(eq=False)
class _Thing:
    outline: Outline
    remembered: Floats  # its touches, in the outline's frame
    state: _State
    pose: Pose | None = None  # of that frame; None while its posts are not found
    lent_to: Area | None = None  # if it was found in that area's siblings
    felt: list[Floats] = field(default_factory=list)  # today's touches, on the map


class KnownOutlines:
    """The low things that several sessions have found in one place, or under the same posts."""

    def __init__(
        self, robot: Robot, layer: ContactLayer, outlines: tuple[Outline, ...], sizes: AreaSizes
    ) -> None:
        self._sizes = sizes
        self._robot, self._layer, self._outlines = robot, layer, outlines
        self._posts: Floats = np.empty((0, 2))
        self._felt: list[Floats] = []
        self._things: list[_Thing] = []
        self._expect(outlines)

    def look(self, posts: Floats) -> None:
        """Move the outlines along with the posts (n, 2) that have been seen so far."""
        if not np.array_equal(posts, self._posts):
            self._posts = posts
            self._locate()

    def found(self, trail: Floats) -> tuple[Floats, Floats, Floats]:
        """Today's touches, trail and posts, with the remembered ones. All are on the map."""
        felt = np.pad(np.reshape(self._felt, (-1, 4)), ((0, 0), (0, TOUCH_COLUMNS - 4)))
        touches, trails, posts = [felt], [trail], self._posts
        poses = locate(self._outlines, posts)
        for outline in self._outlines:
            # Until a post's touches are proven, the outline on the map has them too.
            kept = outline.touches[outline.touches[:, FOUND] >= PROVEN * outline.has_post]
            pose = poses.get(outline, outline.pose)
            if len(kept):
                touches.append(placed(pose, kept))
                trails.append(pose.transform_points(outline.trail))
            if outline.has_post and outline not in poses:
                posts = with_posts_of(outline, posts)
        return np.vstack(touches), np.vstack(trails), posts

    def borrow(self, area: Area, outlines: Sequence[Outline]) -> None:
        """Expect the siblings' outlines in an area. It ends the older loans that are untouched."""
        for thing in [x for x in self._things if x.lent_to is area and x.state in _UNTOUCHED]:
            self._things.remove(thing)
            self._layer.remove(thing)
        self._expect(outlines, area)
        self._locate()

    def explain(self, touch: Floats) -> bool:
        """Take a touch for part of a remembered thing, if it fits one."""
        radius_m, explained = self._robot.radius_m, False
        for thing in self._things:
            if thing.pose is None or thing.state is _State.REFUTED:
                continue
            local = placed(thing.pose.inverse(), touch[None])
            near = nearest_m(thing.remembered, radius_m, contacts(local, radius_m)) <= _PART_OF_M
            if not near.any():
                continue
            if refuted(local, thing.outline.trail, radius_m)[0]:
                # A guest's shoes beside a borrowed plinth say nothing against the rest of it.
                if thing.lent_to and not near.all():
                    thing.remembered = thing.remembered[~near]
                else:
                    thing.state = _State.REFUTED
            else:
                thing.state, explained = _State.CONFIRMED, True
                thing.felt.append(touch)
            self._avoid(thing)
        return explained

    def note(self, touch: Floats) -> None:
        """Keep a touch to learn from."""
        self._felt.append(touch)

    def learned(self, trail: Floats) -> tuple[Outline, ...]:
        """The outlines to remember."""
        felt = np.reshape(self._felt, (-1, 4))
        return learn_outlines(self._robot, self._outlines, felt, trail, self._posts)

    def _expect(self, outlines: Sequence[Outline], lent_to: Area | None = None) -> None:
        for outline in outlines:
            for group in outline.groups(self._robot.radius_m):
                touches = outline.touches[group]
                state = _State.TRUSTED if touches[:, TRUSTED].any() else _State.DOUBTED
                pose = None if outline.has_post else Pose()
                self._things.append(_Thing(outline, touches, state, pose, lent_to))
                self._avoid(self._things[-1])

    def _locate(self) -> None:
        things = [thing for thing in self._things if thing.outline.has_post]
        poses = locate(self._outlines, self._posts) if things else {}
        # A post that carries a proven outline of its own borrows none.
        taken = {poses[x.outline][:2] for x in things if x.outline in poses}
        lent = list(dict.fromkeys(thing.outline for thing in things if thing.lent_to))
        poses |= {x: at for x, at in locate(lent, self._posts).items() if at[:2] not in taken}
        for thing in things:
            pose, before = poses.get(thing.outline), thing.pose
            if not (pose and before and pose.is_near(before, _REDRAWN_M, _REDRAWN_RAD)):
                thing.pose = pose
                self._avoid(thing)

    def _avoid(self, thing: _Thing) -> None:
        if thing.pose is None or thing.state not in _COSTS:
            self._layer.remove(thing)
            return
        touches = np.vstack((placed(thing.pose, thing.remembered[:, :4]), *thing.felt))
        area, covered = cover(
            self._robot, touches, thing.pose.transform_points(thing.outline.trail), self._sizes
        )
        self._layer.put(
            thing, area, covered, _COSTS[thing.state], borrowed=thing.lent_to is not None
        )


def learn_outlines(
    robot: Robot, known: tuple[Outline, ...], felt: Floats, trail: Floats, posts: Floats
) -> tuple[Outline, ...]:
    """With one more stage's evidence. A touch is tried on the map, and with its nearest post."""
    poses = locate(known, posts)
    outlines = [each for each in known if each.has_post and each not in poses]
    at_post = {pose[:2]: moved_to(each, pose, posts) for each, pose in poses.items()}
    away_m = np.linalg.norm(contacts(felt, robot.radius_m)[:, None] - posts, axis=-1)
    owned = away_m <= away_m.min(axis=1, initial=_LONGEST_FOOT_M, keepdims=True)
    claimed: list[Floats] = [np.empty((0, 4))]
    for post, own in zip(posts, owned.T, strict=True):
        outline = at_post.get(tuple(post.tolist()))
        if outline := outline or (new_outline(post, posts) if own.any() else None):
            frame = outline.pose.inverse()
            near = trail[np.hypot(*(trail - post).T) < _LONGEST_FOOT_M + 2 * NEAR_M]
            outline = outline.learned(robot, placed(frame, felt[own]), frame.transform_points(near))
            outlines.append(outline)
            proven = outline.touches[outline.touches[:, FOUND] >= PROVEN, :4]
            claimed.append(placed(outline.pose, proven))
    outlines = sorted((each for each in outlines if len(each.touches)), key=_age)
    fixed = next((each for each in known if not each.has_post), Outline())
    fixed = _without(fixed.learned(robot, felt, trail), np.vstack(claimed), robot.radius_m)
    # An empty list would read as "not observed", and leave the old one standing.
    return (fixed, *outlines[:_MOST_POSTS]) if known or len(felt) else ()


def _age(outline: Outline) -> float:
    return float(outline.touches[:, AGE].min())


def _without(fixed: Outline, claimed: Floats, radius_m: float) -> Outline:
    """What goes with a post is not also on the map, although it may have stood still for days."""
    touches = fixed.touches
    for point in contacts(claimed, radius_m):
        touches = touches[nearest_m(touches, radius_m, point) > _PART_OF_M / 2]
    latest = np.sort(np.argsort(touches[:, AGE], kind="stable")[:_MOST_TOUCHES])
    return replace(fixed, touches=touches[latest])
