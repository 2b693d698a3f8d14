"""The marker that a room's cliff layer is lost to damage. No job starts while a room has it.

The marker is a layer of its own, so it is exported, imported and sent to robots with the others.
All functions that take a `Database` must be called within a transaction.
"""

import numpy as np

from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.mapping.layers import CLIFF
from mtrl_ros.mapping.statistics.layer_statistics import update_statistics
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.layers import LOST_CLIFFS
from mtrl_ros.memory.packing import pack_array

_LAYER_KEY = "room = ? AND name = ?"


def are_cliffs_lost(database: Database, room: str) -> bool:
    """Return whether `room` has the marker, or may have a cliff layer that cannot be read."""
    if database.has_row("layers", _LAYER_KEY, room, LOST_CLIFFS):
        return True
    if any(database.select_rows("layers", _LAYER_KEY, room, CLIFF)):
        return False
    return database.has_row("layers", _LAYER_KEY, room, CLIFF) is not False


def pack_loss_marker() -> bytes:
    """Return the marker as a packed layer."""
    layer = update_statistics(
        None, Raster(GridWindow(1.0, 0, 0, 1, 1), np.ones((1, 1), np.float32)), 0
    )
    return pack_array(layer.values, layer.window)


def save_loss_marker(database: Database, room: str) -> None:
    """Store the marker for `room`, so that it outlasts the damaged row."""
    database.put_row("layers", room, LOST_CLIFFS, 0, pack_loss_marker())


def clear_loss_marker(database: Database, room: str) -> None:
    """Delete the marker of `room`."""
    database.delete_rows("layers", _LAYER_KEY, room, LOST_CLIFFS)
