"""A room's unpacked memory: per-cell statistics of past sessions' observations."""

from dataclasses import dataclass, field

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Raster
from mtrl_ros.learning.persistence import should_retain
from mtrl_ros.mapping import layers as names
from mtrl_ros.mapping.contact.object_habit import Habit
from mtrl_ros.mapping.contact.outline import Outline
from mtrl_ros.mapping.doors import RouteChoice, decode_choices
from mtrl_ros.mapping.layers import decode_list, decode_objects, decode_outlines
from mtrl_ros.mapping.statistics.layer_statistics import LayerStatistics, get_latest_raster


@dataclass(frozen=True)
class RoomMemory:
    """A room's layer statistics. The properties correspond to the fields of `Observations`."""

    sessions: int = 0
    # Keyed by the layer's name in the file.
    layers: dict[str, LayerStatistics] = field(default_factory=dict)

    @property
    def map(self) -> LayerStatistics | None:
        return self.layers.get(names.MAP)

    @property
    def tall(self) -> LayerStatistics | None:
        return self.layers.get(names.TALL)

    @property
    def low(self) -> LayerStatistics | None:
        return self.layers.get(names.LOW)

    @property
    def touched(self) -> LayerStatistics | None:
        return self.layers.get(names.TOUCHED)

    @property
    def cliff(self) -> Raster | None:
        return self._get_latest(names.CLIFF)

    @property
    def unmapped(self) -> Raster | None:
        return self._get_latest(names.UNMAPPED)

    @property
    def accepted(self) -> Raster | None:
        """1 where an operator has added floor to the map."""
        return self._get_latest(names.ACCEPTED)

    @property
    def base(self) -> LayerStatistics | None:
        return self.layers.get(names.BASE)

    @property
    def grip(self) -> LayerStatistics | None:
        return self.layers.get(names.GRIP)

    @property
    def dirt(self) -> LayerStatistics | None:
        return self.layers.get(names.DIRT)

    @property
    def shut(self) -> LayerStatistics | None:
        return self.layers.get(names.SHUT)

    @property
    def values(self) -> dict[str, LayerStatistics]:
        """The value function layers, by goal name."""
        return {
            name.removeprefix(names.VALUES): layer
            for name, layer in self.layers.items()
            if name.startswith(names.VALUES)
        }

    @property
    def objects(self) -> tuple[Habit, ...]:
        return decode_objects(self._get_latest(names.OBJECTS))

    @property
    def outlines(self) -> tuple[Outline, ...]:
        return decode_outlines(self._get_latest(names.OUTLINES))

    @property
    def tour(self) -> Floats:
        """The latest tour (n, 2); empty once it has expired."""
        tour = self.layers.get(names.TOUR)
        is_recent = tour is not None and should_retain(float(tour.age.max()))
        return decode_list(self._get_latest(names.TOUR) if is_recent else None, 2)

    @property
    def choices(self) -> tuple[tuple[RouteChoice, ...], int]:
        """The route candidates of the latest errand that had any, and its age in sessions."""
        layer = self.layers.get(names.CHOICES)
        return decode_choices(self._get_latest(names.CHOICES)), int(layer.age.max()) if layer else 0

    def _get_latest(self, name: str) -> Raster | None:
        return get_latest_raster(self.layers.get(name))
