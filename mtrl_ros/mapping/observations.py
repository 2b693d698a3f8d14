"""The observations of one stage, and their merging across the stages of a session."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import Layers, Raster, combine_rasters, prefer_earlier, prefer_later
from mtrl_ros.common.records.job import create_empty_points
from mtrl_ros.mapping import layers as names
from mtrl_ros.mapping.contact.object_habit import Check, Habit
from mtrl_ros.mapping.contact.outline import Outline
from mtrl_ros.mapping.doors import RouteChoice, decode_choices, decode_clock, encode_clock
from mtrl_ros.mapping.layers import (
    decode_list,
    decode_objects,
    decode_outlines,
    encode_list,
    encode_objects,
    encode_outlines,
)

# These fields are stored as layers of the same name.
_RASTERS = (
    *(names.MAP, names.TALL, names.LOW, names.TOUCHED, names.CLIFF, names.UNMAPPED),
    *(names.BASE, names.GRIP, names.DIRT, names.SHUT),
)


@dataclass(frozen=True, eq=False)
class Observations:
    """Evidence for the memory. What was not observed is None, empty, or NaN in a raster."""

    map: Raster | None = None  # 1 where the robot's map has an obstacle, 0 where it has floor
    tall: Raster | None = None  # 1 where the lidar had a return, 0 where it saw through.
    low: Raster | None = None  # 1 where a low obstacle was avoided, 0 where the robot passed.
    touched: Raster | None = None  # 1 just inside a bumped low object, 0 where the robot passed.
    cliff: Raster | None = None  # 1 beyond a detected drop, 0 where the robot passed.
    unmapped: Raster | None = None  # 1 where the lidar saw free space that the map's walls block.
    base: Raster | None = None  # Radius in metres of the base under nearby poles; 0 if none.
    grip: Raster | None = None  # Traction: achieved speed over commanded speed.
    dirt: Raster | None = None  # Grams collected per square metre.
    shut: Raster | None = None  # 1 where an obstacle cut a passage, 0 where the body would fit.
    clock: float | None = None  # Unix time of `shut`, if the robot knew the time.
    choices: tuple[RouteChoice, ...] = ()  # The route candidates evaluated on an errand.
    # By goal name: the time to the goal in seconds, with one channel for each move.
    values: dict[str, Raster] = field(default_factory=dict)
    objects: tuple[Habit, ...] = ()  # Every low object to store, whether or not it was contacted.
    outlines: tuple[Outline, ...] = ()  # Every outline to store, whether or not it was contacted.
    # (n, 2): the best path over the whole floor.
    tour: Floats = field(default_factory=create_empty_points)

    def merge_with(self, later: "Observations") -> "Observations":
        """Return these observations merged with those of a `later` stage, as if of one stage.

        It also joins the belief's and the planner's parts of a stage, which share no field.
        """
        values = self.values | later.values
        for goal in self.values.keys() & later.values.keys():
            values[goal] = combine_rasters(self.values[goal], later.values[goal], prefer_later)
        return Observations(
            map=later.map or self.map,
            # Obstacles that appeared during the job, such as the person who stopped the robot, are
            # not part of the room.
            tall=merge_rasters(self.tall, later.tall, prefer_earlier),
            low=merge_rasters(self.low, later.low, np.fmin),  # A traversal refutes a hypothesis.
            # Even if the object was pushed away.
            touched=merge_rasters(self.touched, later.touched, np.fmax),
            cliff=merge_rasters(self.cliff, later.cliff, prefer_later),
            unmapped=merge_rasters(self.unmapped, later.unmapped, prefer_later),
            base=merge_rasters(self.base, later.base, _merge_base_radii),
            grip=merge_rasters(self.grip, later.grip, prefer_earlier),  # Traction does not change.
            # No dirt is left at a second visit.
            dirt=merge_rasters(self.dirt, later.dirt, prefer_earlier),
            # A door has its last observed state.
            shut=merge_rasters(self.shut, later.shut, prefer_later),
            clock=self.clock if later.clock is None else later.clock,
            choices=later.choices or self.choices,
            values=values,  # The later values, which match those door states.
            objects=later.objects or self.objects,  # The later stage started from this list.
            outlines=later.outlines or self.outlines,
            tour=later.tour if len(later.tour) else self.tour,
        )

    def to_layers(self) -> Layers:
        layers = {name: raster for name in _RASTERS if (raster := getattr(self, name))}
        layers |= {names.VALUES + goal: raster for goal, raster in self.values.items()}
        layers |= encode_outlines(self.outlines)
        layers |= encode_clock(self.clock) | encode_list(names.CHOICES, np.array(self.choices))
        return layers | encode_objects(self.objects) | encode_list(names.TOUR, self.tour)

    @classmethod
    def from_layers(cls, layers: Layers) -> "Observations":
        """Decode the `layers` of `to_layers`. Layers with other names are ignored."""
        objects = decode_objects(layers.get(names.OBJECTS), layers.get(names.CHECKS))
        # Older checkpoints have no checks, so infer them from the counts.
        if names.CHECKS not in layers:
            objects = tuple(replace(track, check=_infer_check(track)) for track in objects)
        return cls(
            **{name: layers.get(name) for name in _RASTERS},
            values={
                name.removeprefix(names.VALUES): raster
                for name, raster in layers.items()
                if name.startswith(names.VALUES)
            },
            clock=decode_clock(layers.get(names.CLOCK)),
            choices=decode_choices(layers.get(names.CHOICES)),
            objects=objects,
            outlines=decode_outlines(layers.get(names.OUTLINES)),
            tour=decode_list(layers.get(names.TOUR), 2),
        )


def merge_rasters(
    earlier: Raster | None, later: Raster | None, rule: Callable[[Floats, Floats], Floats]
) -> Raster | None:
    """Combine `earlier` and `later` by `rule`. If one of them is None, return the other."""
    return combine_rasters(earlier, later, rule) if earlier and later else earlier or later


def _merge_base_radii(earlier: Floats, later: Floats) -> Floats:
    """Keep a radius of 0 (no base), even within the disc around another pole's contacted base."""
    return np.where(earlier == 0, earlier, prefer_later(earlier, later))


def _infer_check(track: Habit) -> Check:
    """Infer the check from the counts: age 0 means counted in this job, with weight 1."""
    if track.age:
        return Check.NOT_MET
    return Check.GONE if track.gone >= 1 else Check.FOUND
