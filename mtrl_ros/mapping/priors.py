"""The prior knowledge with which a stage of a job starts."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Layers, Raster, prefer_later
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.mapping.contact.object_habit import Habit
from mtrl_ros.mapping.contact.outline import Outline
from mtrl_ros.mapping.doors import DoorPriors
from mtrl_ros.mapping.layers import (
    CHECKS,
    LIST,
    OBJECTS,
    OUTLINES,
    TOUR,
    decode_list,
    decode_objects,
    decode_outlines,
    encode_list,
    encode_objects,
    encode_outlines,
)
from mtrl_ros.mapping.observations import Observations, merge_rasters

_CLEANED, _ENTRY_TRAIL = LIST + "cleaned", LIST + "way_in"
_DOCK_OUTLINE = LIST + "dock_outline"


@dataclass(frozen=True, eq=False)
class Priors:
    """The explorer's priors from the memory. What is unknown is None, empty, or NaN."""

    # For the localiser.
    edges: Raster | None = None  # How often the lidar has had a return.
    # For the belief.
    tall: Raster | None = None  # Expected lidar occupancy: solid from 0.5 up, free below.
    accepted: Raster | None = None  # 1 where an operator has added floor to the map
    cliff: Raster | None = None  # 1 beyond a drop that a cliff sensor has detected.
    grip: Raster | None = None  # Mean traction: achieved speed over commanded speed.
    base: Raster | None = None  # Radius in metres of the base to assume under a pole.
    # The radius to use once a contact has confirmed the base.
    base_remembered: Raster | None = None
    # Of low obstacles, in the map frame or under pairs of poles.
    outlines: tuple[Outline, ...] = ()
    objects: tuple[Habit, ...] = ()  # the low objects; those that are `trusted` are avoided
    touched: Raster | None = None  # 1 where a low object was bumped in an earlier session
    touched_today: Raster | None = None  # 1 where one was bumped in an earlier stage of this job.
    # (n, 2): where the tool has been already.
    cleaned: Floats = field(default_factory=create_empty_points)
    areas: tuple[Area, ...] = ()  # Copied from the job, and not encoded in any layer.
    # (n, 2): a dock below the lidar.
    dock_outline: Floats = field(default_factory=create_empty_points)
    # For the planner.
    # (n, 2): the trajectory to the robot's current position.
    way_in: Floats = field(default_factory=create_empty_points)
    dirt: Raster | None = None  # Mean grams per square metre.
    # (n, 2): the best path over the whole floor.
    tour: Floats = field(default_factory=create_empty_points)
    value_mean: Raster | None = None  # Q-bar of the job's goal, with one channel for each move
    value_deviation: Raster | None = None  # s_Q of the job's goal, with the same channels.
    mapped: Raster | None = None  # 0 on the map's floor, and 1 elsewhere
    doors: DoorPriors = field(default_factory=DoorPriors)
    # Expected extra seconds per metre on floor that was never driven.
    untried_s_m: Raster | None = None

    def resume_from(self, earlier: Observations, cleaned: Floats) -> "Priors":
        """Return these priors with the contacts in `earlier` and the trajectory `cleaned` added.

        `earlier` is from the job's earlier stages, and `cleaned` is `Job.cleaned`. Lidar evidence
        is left out: people and doors move during a stop, and new scans are cheap.
        """
        return replace(
            self,
            base=merge_rasters(self.base, earlier.base, prefer_later),
            objects=tuple(track.resumed() for track in earlier.objects) or self.objects,
            outlines=tuple(outline.resumed() for outline in earlier.outlines) or self.outlines,
            cliff=merge_rasters(self.cliff, earlier.cliff, prefer_later),
            touched_today=earlier.touched,
            cleaned=cleaned[~np.isnan(cleaned[:, 0])],
        )

    def to_layers(self) -> Layers:
        layers = {name: value for name, value in vars(self).items() if isinstance(value, Raster)}
        layers |= encode_list(TOUR, self.tour) | encode_list(_CLEANED, self.cleaned)
        layers |= encode_outlines(self.outlines) | encode_list(_ENTRY_TRAIL, self.way_in)
        layers |= encode_list(_DOCK_OUTLINE, self.dock_outline)
        return layers | encode_objects(self.objects) | self.doors.to_layers()

    @classmethod
    def from_layers(cls, layers: Layers) -> "Priors":
        """Decode the `layers` of `to_layers`. Layers with other names are ignored."""
        return cls(
            **{item.name: layers.get(item.name) for item in fields(cls) if item.default is None},
            areas=(),
            objects=decode_objects(layers.get(OBJECTS), layers.get(CHECKS)),
            outlines=decode_outlines(layers.get(OUTLINES)),
            doors=DoorPriors.from_layers(layers),
            cleaned=decode_list(layers.get(_CLEANED), 2),
            way_in=decode_list(layers.get(_ENTRY_TRAIL), 2),
            dock_outline=decode_list(layers.get(_DOCK_OUTLINE), 2),
            tour=decode_list(layers.get(TOUR), 2),
        )
