"""The table of layers."""

from collections.abc import Collection, Iterable

from mtrl_ros.common.raster import Raster
from mtrl_ros.mapping.layers import VALUES
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.layers import LOST_CLIFFS
from mtrl_ros.memory.lost_cliffs import are_cliffs_lost, pack_loss_marker, save_loss_marker
from mtrl_ros.memory.packing import pack_array, unpack_raster
from mtrl_ros.memory.schema import Row

MAX_GOALS = 16  # Value layers per room. The least recently used goal is evicted.
_KEY = "room = ? AND name = ?"


class LayerTable:
    """One room's layers, in the storage format of `mapping.statistics.layer_statistics`."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room

    def read_layer(self, name: str) -> Raster | None:
        """Return the layer `name`; None if it is missing or corrupt."""
        row = self._read_row(name)
        return unpack_raster(row[3]) if row else None

    def read_packed_layers(self, goals: Collection[str] | None) -> tuple[dict[str, bytes], int]:
        """Return the compressed layers by name, and the highest update index among them.

        Of the value layers it reads those of `goals`, or all if that is None.
        """
        layers, update_index = {}, 0
        for name in self._database.select_distinct("layers", "name", "room = ?", self._room):
            goal = name.removeprefix(VALUES)
            is_requested = goals is None or goal == name or goal in goals
            if is_requested and (row := self._read_row(name)):
                layers[name], update_index = row[3], max(update_index, row[2])
        if are_cliffs_lost(self._database, self._room):
            layers[LOST_CLIFFS] = pack_loss_marker()
        return layers, update_index

    def write_layers(self, layers: Iterable[tuple[str, Raster]], update_index: int) -> None:
        """Insert or replace `layers`, pairs of a name and a layer, at `update_index`."""
        if are_cliffs_lost(self._database, self._room):  # the corrupt row may be replaced below
            save_loss_marker(self._database, self._room)
        for name, layer in layers:
            packed = pack_array(layer.values, layer.window)
            self._database.put_row("layers", self._room, name, update_index, packed)
        self._database.delete_rows(
            "layers",
            """rowid IN (SELECT rowid FROM layers
            WHERE room = ? AND name GLOB ? ORDER BY lesson DESC LIMIT -1 OFFSET ?)""",
            *(self._room, f"{VALUES}*", MAX_GOALS),
        )

    def delete_layer(self, name: str) -> None:
        """Delete the layer `name`, if there is one."""
        self._database.delete_rows("layers", _KEY, self._room, name)

    def _read_row(self, name: str) -> Row | None:
        return next(self._database.select_rows("layers", _KEY, self._room, name), None)
