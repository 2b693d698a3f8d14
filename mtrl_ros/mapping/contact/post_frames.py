"""Recognises a piece of furniture by two of its posts, and so tells how it has moved and turned.

The posts of one piece keep their distance from day to day, and those of others seldom do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.mapping.contact.outline import Outline
from mtrl_ros.mapping.contact.posts import ROAM_M, SAME_POST_M

_SPAN_M = 1.3  # the most between two posts of one piece, as of a clothes rail
_MOST_NEIGHBOURS = 6
_SHIFT_M, _TURN_RAD = 0.3, 0.5  # how far furniture usually moves between days
_SPAN_DOUBT_M = 0.015  # in the measured distance between two posts
_MOST_DEVIATIONS = 2.5  # of the turn and of that distance
_LEARNING_RATE = 0.4  # of a neighbour's share, which starts at a half
_LEAST_SHARE = 0.25  # so two sessions in a row rule a new neighbour out


def new_outline(post: Floats, posts: Floats) -> Outline | None:
    """An empty outline in a post's frame; None if it has no neighbour to tell its turn by."""
    offsets = posts - post
    away_m = np.hypot(*offsets.T)
    order = np.argsort(away_m)
    near = order[(away_m[order] > SAME_POST_M) & (away_m[order] < _SPAN_M)][:_MOST_NEIGHBOURS]
    neighbours = np.column_stack((offsets[near], np.full(len(near), 0.5)))
    return Outline(Pose(*post.tolist()), neighbours) if len(near) else None


def locate(outlines: Sequence[Outline], posts: Floats) -> dict[Outline, Pose]:
    """Where the frames that can be recognised stand today. A post carries one at most."""
    fits = []
    for outline in outlines:
        shifts_m = np.hypot(*(posts - outline.pose[:2]).T)
        shares = outline.neighbours[:, 2:]
        for post in np.flatnonzero(shifts_m < ROAM_M) if outline.has_post else ():
            misfits, turns = _pairings(outline, posts[post], posts)
            misfits += (shifts_m[post] / _SHIFT_M) ** 2 - 4 * np.log(shares.clip(1e-3))
            misfits[shares[:, 0] < _LEAST_SHARE] = np.inf
            if np.isfinite(misfits.flat[best := misfits.argmin()]):
                x, y = posts[post].tolist()
                pose = Pose(x, y, outline.pose.yaw + float(turns.flat[best]))
                fits.append((misfits.flat[best], post, outline, pose))
    located, taken = dict[Outline, Pose](), set()
    for _, post, outline, pose in sorted(fits, key=lambda fit: fit[0]):
        if outline not in located and post not in taken:
            located[outline] = pose
            taken.add(post)
    return located


def moved_to(outline: Outline, pose: Pose, posts: Floats) -> Outline:
    """The outline as it stands today, with a note of the neighbours that have come along."""
    kept = np.isfinite(_pairings(outline, np.array(pose[:2]), posts)[0]).any(axis=1)
    neighbours = outline.neighbours.copy()
    neighbours[:, 2] += _LEARNING_RATE * (kept - neighbours[:, 2])
    return replace(outline, pose=pose, neighbours=neighbours)


def with_posts_of(outline: Outline, posts: Floats) -> Floats:
    """The posts (n, 2), and the outline's where they last stood."""
    likely = outline.neighbours[outline.neighbours[:, 2] >= _LEAST_SHARE, :2]
    own = outline.pose.transform_points(np.vstack((np.zeros(2), likely)))
    is_new = (np.linalg.norm(own[:, None] - posts, axis=-1) > SAME_POST_M).all(axis=1)
    return np.vstack((posts, own[is_new]))


def _pairings(outline: Outline, post: Floats, posts: Floats) -> tuple[Floats, Floats]:
    """The misfit and the turn, (neighbours, posts), if that neighbour is that post today."""
    before = outline.neighbours[:, :2] @ (1, 1j) * np.exp(1j * outline.pose.yaw)
    today = (posts - post) @ (1, 1j)
    turns = np.angle(today / before[:, None])
    stretches_m = np.abs(today) - np.abs(before[:, None])
    errors = np.abs([turns / _TURN_RAD, stretches_m / _SPAN_DOUBT_M])
    return np.where(errors.max(axis=0) < _MOST_DEVIATIONS, (errors**2).sum(axis=0), np.inf), turns
