"""Reads and writes rosbag2 recordings, in sqlite3 or MCAP."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value

# Message type of each stream. A stream's name is also the last part of its default topic.
STREAM_TYPES = {
    "scan": "sensor_msgs/msg/LaserScan",
    "odom": "nav_msgs/msg/Odometry",
    "tf": "tf2_msgs/msg/TFMessage",
    "tf_static": "tf2_msgs/msg/TFMessage",
    "map": "nav_msgs/msg/OccupancyGrid",
}


@cache
def _get_typestore() -> Any:
    """Return the Jazzy type store; the types used are the same in every ROS 2 release."""
    if find_spec("rosbags") is None:
        raise MtrlError("recordings need the Python package rosbags: pip install rosbags")
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)


class BagReader:
    """Reads a recording, given its directory, its metadata.yaml or one of its data files."""

    def __init__(self, path: Path, scan: str = "", odom: str = "") -> None:
        """Open `path`. `scan` and `odom` select those topics if the recording has several."""
        self.path = path.parent if path.name == "metadata.yaml" else path
        with self._open_reader() as reader:
            recorded = {
                (connection.topic, connection.msgtype)
                for connection in reader.connections
                if connection.msgcount
            }
        self.topics = {
            stream: self._select_topic(
                stream,
                requested,
                {topic for topic, message_type in recorded if message_type == STREAM_TYPES[stream]},
            )
            for stream, requested in (("scan", scan), ("odom", odom))
        }
        namespaces = {"", self.topics["scan"].rpartition("/")[0]}
        self._streams = {topic: stream for stream, topic in self.topics.items()} | {
            f"{namespace}/{stream}": stream
            for namespace in namespaces
            for stream in ("tf", "tf_static", "map")
        }

    def read_messages(self, *streams: str) -> Iterator[tuple[str, Any]]:
        """Yield (stream name, message) for each message of `streams`, in order of arrival."""
        with self._open_reader() as reader:
            connections = [
                connection
                for connection in reader.connections
                if (stream := self._streams.get(connection.topic)) in streams
                and connection.msgtype == STREAM_TYPES[stream]
            ]
            for connection, _, data in reader.messages(connections) if connections else ():
                message = _get_typestore().deserialize_cdr(data, connection.msgtype)
                yield self._streams[connection.topic], message

    def _select_topic(self, stream: str, requested: str, topics: set[str]) -> str:
        topic_list = ", ".join(sorted(topics))
        if not topics:
            raise MtrlError(f"{self.path} has no messages of the type {STREAM_TYPES[stream]}")
        if requested:
            if (topic := f"/{requested.lstrip('/')}") not in topics:
                raise MtrlError(
                    f"{self.path} has no {stream} on {quote_value(requested)}, but on {topic_list}"
                )
            return topic
        standard = {candidate for candidate in topics if candidate.rpartition("/")[2] == stream}
        candidates = {f"/{stream}"} & topics or standard or topics
        if len(candidates) > 1:
            raise MtrlError(f"{self.path} has {topic_list}; choose one with --{stream}")
        return candidates.pop()

    @contextmanager
    def _open_reader(self) -> Iterator[Any]:
        _get_typestore()
        from rosbags.rosbag2 import Reader

        if not self.path.exists():
            raise MtrlError(f"{self.path} does not exist")
        try:
            with Reader(self.path) as reader:
                yield reader
        except MtrlError:
            raise
        # Corruption can raise an exception from any layer below the reader.
        except Exception as error:
            cause = " ".join(str(error).split()) or type(error).__name__
            raise MtrlError(f"{self.path} is no readable rosbag2 recording: {cause}") from error


def write_bag(directory: Path, messages: Iterable[tuple[str, float, bytes]]) -> None:
    """Write a new MCAP recording to `directory`.

    `messages` yields (stream name, arrival time in seconds, CDR bytes).
    """
    typestore = _get_typestore()
    from rosbags.rosbag2 import StoragePlugin, Writer

    with Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {
            stream: writer.add_connection(f"/{stream}", message_type, typestore=typestore)
            for stream, message_type in STREAM_TYPES.items()
        }
        for stream, time_s, data in messages:
            writer.write(connections[stream], round(time_s * 1e9), data)
