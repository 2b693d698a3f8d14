"""Finds thin, free-standing things: a leg, or the stem of a lamp or an office chair."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.cells import HIT_WEIGHT, HIT_X, HIT_Y, EvidenceGrid
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.update import CELL_M

SIGHT_M = 2.5  # further off, too few beams meet a thin post
SAME_POST_M = 0.07  # how far a post's centre seems to move as it is seen from other sides
ROAM_M = 1.0  # how far from where it stood a post with a foot is recognised
_MAX_WIDTH_CELLS = 5  # a chair's stem, blurred by range noise
_ALONE_CELLS = 3  # of free floor all round, or it may be a piece of a wall
_MIN_HITS = 4.0  # fewer may be stray returns


class Posts:
    """The posts that have been seen during a stage, and still stand."""

    def __init__(self, contacts: ContactLayer) -> None:
        self._contacts = contacts
        self.seen: Floats = np.empty((0, 2))

    def look(self, here: Floats) -> list[Floats]:
        """The posts within sight of a point."""
        posts = _find_posts(self._contacts.window, self._contacts.cells, here, SIGHT_M)
        kept = [
            post
            for post in self.seen
            if all(math.dist(post, other) > SAME_POST_M for other in posts)
            and (math.dist(post, here) > SIGHT_M or self.stands(post))
        ]
        self.seen = np.reshape(kept + posts, (-1, 2))
        return posts

    def stands(self, post: Floats) -> bool:
        window = self._contacts.window
        near = window.get_slices(window.crop_to_points(post[None], SAME_POST_M))
        return bool((self._contacts.cells.odds[near] > 0).any())


def _find_posts(
    window: GridWindow, cells: EvidenceGrid, around: Floats, within_m: float
) -> list[Floats]:
    """The centres of the posts that the lidar has met near a point."""
    area = window.crop_to_points(
        around[None], within_m + (_ALONE_CELLS + _MAX_WIDTH_CELLS) * CELL_M
    )
    if not (area.rows and area.columns):  # a faulty odometry has put the point off the grid
        return []
    slices = window.get_slices(area)
    solid, hits = cells.odds[slices] > 0, cells.hits[slices]
    posts: list[Floats] = []
    for top, bottom, left, right in _find_isolated_boxes(solid).tolist():
        rows, columns = slice(top, bottom), slice(left, right)
        weights = hits[rows, columns, HIT_WEIGHT]
        if weights.sum() < _MIN_HITS:
            continue
        # Every side that was seen counts alike, however long it was looked at.
        found_rows, found_columns = np.nonzero(weights > 0.15 * weights.max())
        found = hits[rows, columns][found_rows, found_columns]
        outline = area.compute_centres(found_rows + rows.start, found_columns + columns.start)
        outline += found[:, [HIT_X, HIT_Y]] / found[:, [HIT_WEIGHT]] * CELL_M
        centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
        if math.dist(centre, around) <= within_m:
            posts.append(centre)
    return posts


@kernel
def _find_isolated_boxes(solid: Mask) -> Ints:
    """Return the row and column ranges, (n, 4), of the small, isolated components of `solid`.

    Components are 8-connected, at most _MAX_WIDTH_CELLS wide, and have no other solid cell within
    _ALONE_CELLS of their bounding box.
    """
    unvisited, stack = solid.copy(), np.empty((solid.size, 2), np.int32)
    boxes, count = np.empty((solid.size // _ALONE_CELLS + 1, 4), np.int64), 0
    for first_row, first_column in np.ndindex(solid.shape):
        if not unvisited[first_row, first_column]:
            continue
        top, bottom, left, right = first_row, first_row + 1, first_column, first_column + 1
        stack[0, 0], stack[0, 1], depth = first_row, first_column, 1
        unvisited[first_row, first_column] = False
        while depth:
            depth -= 1
            row, column = stack[depth, 0], stack[depth, 1]
            bottom, left, right = max(bottom, row + 1), min(left, column), max(right, column + 1)
            for i in range(max(row - 1, 0), min(row + 2, solid.shape[0])):
                for j in range(max(column - 1, 0), min(column + 2, solid.shape[1])):
                    if unvisited[i, j]:
                        unvisited[i, j], stack[depth, 0], stack[depth, 1] = False, i, j
                        depth += 1
        if max(bottom - top, right - left) > _MAX_WIDTH_CELLS:
            continue
        near_rows = slice(max(top - _ALONE_CELLS, 0), bottom + _ALONE_CELLS)
        surroundings = solid[near_rows, max(left - _ALONE_CELLS, 0) : right + _ALONE_CELLS]
        if surroundings.sum() == solid[top:bottom, left:right].sum():
            boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = (
                top,
                bottom,
                left,
                right,
            )
            count += 1
    return boxes[:count]
