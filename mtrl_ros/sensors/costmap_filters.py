"""Nav2's costmap filters: which mask topics apply, and the keepout and speed limits they set."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.bounds.mask_merging import merge_keepouts, merge_speed_limits
from mtrl_ros.mapping.bounds.speed_mask import ABSOLUTE, PER_CENT, SpeedScale
from mtrl_ros.sensors.adapter import SensorAdapter
from mtrl_ros.sensors.conversions import from_grid_message

KEEPOUT = 0  # as in nav2_msgs/CostmapFilterInfo
KEEPOUT_TYPES, SPEED_TYPES = frozenset({KEEPOUT}), frozenset({PER_CENT, ABSOLUTE})


class FilterInfo(NamedTuple):
    """A nav2_msgs/CostmapFilterInfo. `mask_topic` is fully qualified."""

    filter_type: int
    mask_topic: str
    base: float = 0.0
    multiplier: float = 1.0


@dataclass(frozen=True)
class FilterGraph:
    """The published topics of one robot's filters, fully qualified."""

    info_publisher_counts: Mapping[str, int] = field(default_factory=dict)
    undecodable_info_topics: Collection[str] = ()  # nav2_msgs is not installed
    grid_topics: Collection[str] = ()  # of the type OccupancyGrid


def is_mask_name(topic: str) -> bool:
    """Return whether the last part of `topic` identifies an OccupancyGrid as a filter mask."""
    return bool(re.search("mask|keep_?out", topic.rpartition("/")[2], re.IGNORECASE))


class CostmapFilters:
    """Collects filter infos and masks. A mask stays in force after its publisher has gone."""

    def __init__(
        self,
        resolve_topic: Callable[[str], str],
        default_scale: SpeedScale,
        file_types: Collection[frozenset[int]] = (),
    ) -> None:
        """Create an empty collection.

        Args:
            resolve_topic: Returns the fully qualified name of a relative topic.
            default_scale: Applies to `speed_filter_mask` unless a filter info names that topic.
            file_types: KEEPOUT_TYPES and SPEED_TYPES, each if a file replaces those topics.
        """
        self.graph = FilterGraph()
        self._file_types = file_types
        self._keepout_default = FilterInfo(KEEPOUT, resolve_topic("keepout_filter_mask"))
        # The defaults of Nav2's costmap_filter_info_server are this type and this topic.
        self.nav2_default = FilterInfo(KEEPOUT, resolve_topic("filter_mask"))
        self._speed_default = FilterInfo(
            default_scale.speed_mask_type,
            resolve_topic("speed_filter_mask"),
            default_scale.speed_mask_base,
            default_scale.speed_mask_multiplier,
        )
        self._infos: dict[str, list[FilterInfo]] = {}  # by info topic, oldest first
        self.named_topics: set[str] = set()  # the mask topics of all infos so far
        self._info_message_counts: dict[str, int] = {}
        self._masks: dict[str, Any] = {}  # the latest OccupancyGrid message, by topic

    def add_info(self, info_topic: str, info: FilterInfo) -> None:
        """Store `info`. One is kept for each publisher of `info_topic`, so it may replace one."""
        self.named_topics.add(info.mask_topic)
        infos = [old for old in self._infos.get(info_topic, ()) if old[:2] != info[:2]]
        self._infos[info_topic] = [*infos, info][-self._count_publishers(info_topic) :]
        self._info_message_counts[info_topic] = self._info_message_counts.get(info_topic, 0) + 1

    def add_mask(self, topic: str, message: Any) -> None:
        """Store the OccupancyGrid `message` as the current mask of `topic`."""
        self._masks[topic] = message

    def get_infos(self) -> list[FilterInfo]:
        """Return the received filter infos, of all types."""
        return [info for infos in self._infos.values() for info in infos]

    def get_filters(self, types: Collection[int] = KEEPOUT_TYPES | SPEED_TYPES) -> list[FilterInfo]:
        """Return the filters of `types` that apply, whether or not their masks have arrived."""
        infos = self.get_infos()
        defaults = (self.nav2_default, self._speed_default)
        unnamed = (info for info in defaults if info.mask_topic not in self.named_topics)
        selected_types = set(types).difference(*self._file_types)
        filters = {info[:2]: info for info in (self._keepout_default, *unnamed, *infos)}
        return [info for info in filters.values() if info.filter_type in selected_types]

    def get_silent_topics(self, types: Collection[int]) -> list[str]:
        """Return the mask topics of `types` that have a publisher but no message yet."""
        topics = (info.mask_topic for info in self.get_filters(types))
        return [
            name for name in topics if name in self.graph.grid_topics and name not in self._masks
        ]

    def build_keepout(self, sensors: SensorAdapter) -> OccupancyMap | None:
        """Return the union of the keepout masks, in the map frame of `sensors`.

        Raises MtrlError if a mask is announced and missing, is malformed, or has no transform.
        """
        masks = []
        for info, message in self._select_masks(KEEPOUT_TYPES):
            with add_error_context(info.mask_topic):
                masks.append(
                    sensors.transform_grid(from_grid_message(message), message.header.frame_id)
                )
        return merge_keepouts(masks)

    def build_speed_limits(self, sensors: SensorAdapter, robot: Robot) -> Raster | None:
        """Return the lowest limit in m/s for `robot` of all speed masks; see `build_keepout`."""
        rasters = []
        for info, message in self._select_masks(SPEED_TYPES):
            with add_error_context(info.mask_topic):
                mask = sensors.transform_grid(
                    from_grid_message(message, raw=True), message.header.frame_id
                )
                scale = SpeedScale(info.filter_type, info.base, info.multiplier)
                if limits := scale.compute_limits(mask, robot):
                    rasters.append(limits)
        return merge_speed_limits(rasters)

    def check_complete(self, types: frozenset[int]) -> None:
        """Raise MtrlError if a filter that may be of `types` is announced, and its mask unknown."""
        if types in self._file_types:
            return
        for topic, publisher_count in self.graph.info_publisher_counts.items():
            if self._info_message_counts.get(topic, 0) < publisher_count:
                raise MtrlError(f"{topic} has a publisher, but its filter info has not arrived")
        self._check_undecodable_infos()
        for info_topic, infos in self._infos.items():
            # An older info is from a publisher that has been replaced.
            for info in infos[-self._count_publishers(info_topic) :]:
                if info.filter_type in types and info.mask_topic not in self._masks:
                    raise MtrlError(
                        f"{info_topic} names {info.mask_topic}, but no mask has arrived"
                    )

    def _check_undecodable_infos(self) -> None:
        """Each needs a mask of known type: a file, or a topic whose name gives the type."""
        if not (info_topics := self.graph.undecodable_info_topics):
            return
        typed_topics = {self._keepout_default.mask_topic, self._speed_default.mask_topic}
        received = typed_topics & self._masks.keys() & {f.mask_topic for f in self.get_filters()}
        untyped_topics = set(filter(is_mask_name, self.graph.grid_topics)) - typed_topics
        may_miss_keepout = untyped_topics and KEEPOUT_TYPES not in self._file_types
        if may_miss_keepout or len(received) + len(self._file_types) < len(info_topics):
            raise MtrlError(
                f"{', '.join(sorted(info_topics))} cannot be decoded without nav2_msgs; install "
                "it, or give the masks as the parameters keepout and speed_mask"
            )

    def _select_masks(self, types: frozenset[int]) -> Iterator[tuple[FilterInfo, Any]]:
        self.check_complete(types)
        for info in self.get_filters(types):
            if info.mask_topic in self._masks:
                yield info, self._masks[info.mask_topic]

    def _count_publishers(self, info_topic: str) -> int:
        return max(self.graph.info_publisher_counts.get(info_topic, 0), 1)
