"""Layer names and encodings, with which records are written to files and to ROS messages.

A layer is a named raster. The names of stored layers are part of the memory file's format.
`Observations` and `Priors` document the content of each layer.
"""

from collections.abc import Sequence

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Layers, Raster
from mtrl_ros.mapping.contact.object_habit import ROW_LENGTH, Check, Habit
from mtrl_ros.mapping.contact.outline import TOUCH_COLUMNS, Outline

MAP, TALL, LOW, TOUCHED, BASE = "map", "tall", "low", "touched", "base"
GRIP, DIRT, SHUT = "grip", "dirt", "shut"
CLIFF, UNMAPPED = "cliff", "unmapped"
ACCEPTED = "accepted"  # Written by an operator, and never by a session.
VALUES = "values:"  # Prefix; the goal's name follows.

# A list is encoded as a raster of one column, with a row's numbers as its channels.
LIST = "list:"
OBJECTS, TOUR = LIST + "objects", LIST + "tour"
OUTLINES = LIST + "outlines"
# Each row of the OUTLINES list starts with one of these tags. An outline starts with its pose.
_POSE, _NEIGHBOUR, _TOUCH, _TRAIL = range(4)
CHECKS = LIST + "checks"  # Each object's `Check`. It lasts for one job, and is never stored.
CLOCK, CHOICES = LIST + "clock", LIST + "choices"
DOORS, SIGHTINGS, SEEN_OPEN = LIST + "doors", LIST + "sightings", LIST + "seen_open"


def encode_list(name: str, rows: Floats) -> Layers:
    """Encode `rows` (n, width) as the layer `name`; no layer if there are no rows."""
    window = GridWindow(1.0, 0, 0, len(rows), 1)
    return {name: Raster(window, np.asarray(rows, np.float32)[:, None])} if len(rows) else {}


def decode_list(layer: Raster | None, width: int) -> Floats:
    """Return the rows (n, `width`) of a list `layer`. Raises `MtrlError` if it is malformed."""
    if layer is None or not layer.values.size:
        return np.empty((0, width))
    if layer.values.shape[1:] != (1, width) or not np.isfinite(layer.values).all():
        raise MtrlError(
            f"a list layer is damaged: expected finite values of shape (n, 1, {width}), "
            f"got shape {layer.values.shape}"
        )
    return layer.values[:, 0].astype(float)


def encode_objects(objects: Sequence[Habit]) -> Layers:
    """Encode the low `objects` as the OBJECTS and CHECKS layers."""
    rows = encode_list(OBJECTS, np.array([track.row() for track in objects]))
    return rows | encode_list(CHECKS, np.array([[track.check] for track in objects]))


def decode_objects(layer: Raster | None, checks: Raster | None = None) -> tuple[Habit, ...]:
    """Decode the low objects in `layer`. Without `checks`, every object is `Check.PENDING`."""
    rows = decode_list(layer, ROW_LENGTH)
    check_codes = np.zeros(len(rows)) if checks is None else decode_list(checks, 1)[:, 0]
    if len(check_codes) != len(rows) or not np.isin(check_codes, list(Check)).all():
        raise MtrlError(
            f"layer {CHECKS} is damaged: expected a valid check for each of {len(rows)} "
            f"low objects, got {check_codes.tolist()}"
        )
    return tuple(map(Habit.from_row, rows, (Check(int(code)) for code in check_codes)))


def encode_outlines(outlines: Sequence[Outline]) -> Layers:
    """Encode `outlines` as one list layer of tagged rows."""
    rows = [
        np.r_[tag, row, np.zeros(TOUCH_COLUMNS - len(row))]
        for outline in outlines
        for tag, part in enumerate(
            (np.array([outline.pose]), outline.neighbours, outline.touches, outline.trail)
        )
        for row in part
    ]
    return encode_list(OUTLINES, np.array(rows))


def decode_outlines(layer: Raster | None) -> tuple[Outline, ...]:
    """Decode the outlines in `layer`. Raises `MtrlError` if it is malformed."""
    rows = decode_list(layer, 1 + TOUCH_COLUMNS)
    orphan_rows, *parts = np.split(rows, np.flatnonzero(rows[:, 0] == _POSE))
    if len(orphan_rows) or not np.isin(rows[:, 0], (_POSE, _NEIGHBOUR, _TOUCH, _TRAIL)).all():
        raise MtrlError(f"layer {OUTLINES} is damaged: a row belongs to no outline")
    return tuple(
        Outline(
            Pose(*part[0, 1:4].tolist()),
            part[part[:, 0] == _NEIGHBOUR, 1:4],
            part[part[:, 0] == _TOUCH, 1:],
            part[part[:, 0] == _TRAIL, 1:3],
        )
        for part in parts
    )
