"""Converts the ROS-free record types to ROS messages and back.

Each message of mtrl_interfaces has the same fields as its record type, so one codec handles all.
"""

import array
import dataclasses
import math
import zlib
from enum import Enum
from functools import cache, partial
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from geometry_msgs.msg import Pose as PoseMessage
from mtrl_interfaces import msg
from nav_msgs.msg import OccupancyGrid, Path
from numpy.typing import NDArray

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import MAX_NUMBER, parse_number
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap, parse_resolution
from mtrl_ros.common.pose_path import PosePath
from mtrl_ros.common.raster import Layers, Raster
from mtrl_ros.common.records.area import AreaStatistics
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.records.job import Job
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.layers import PackedMemory

_DTYPES = [np.dtype(code) for code in ("<f4", "<f8", "<i8", "?")]  # indexed by Array.kind
_MIN_DEFLATE_BYTES = 4_000
_MIN_STREAM_DEFLATE_BYTES = 100_000  # for messages sent with every scan, within the robot
_MAX_ARRAY_BYTES = 800_000_000


def to_message(record: Any, message_type: Any, **field_values: Any) -> Any:
    """Convert `record` to a `message_type`, copying its fields by name.

    `field_values` supplies the fields that `record` lacks, or overrides them.
    """
    for name, convert in _get_encoders(message_type):
        if name not in field_values:
            field_values[name] = convert(getattr(record, name))
    return message_type(**field_values)


def from_message[Record](message: Any, record_type: type[Record]) -> Record:
    """Convert `message` to a `record_type`. Raises MtrlError if its contents are invalid."""
    try:
        decoders = _get_decoders(record_type)  # type: ignore[arg-type]
        record = record_type(**{name: decode(getattr(message, name)) for name, decode in decoders})
    except (ValueError, KeyError) as error:
        raise MtrlError(f"a message holds a malformed {record_type.__name__} ({error})") from error
    _validate_record(record)
    return record


def _validate_record(record: object) -> None:
    if isinstance(record, Pose):
        parse_number(record.x, "x")
        parse_number(record.y, "y")
        parse_number(0.0 if math.isnan(record.yaw) else record.yaw, "a heading")
    elif isinstance(record, Raster):
        parse_resolution(record.window.cell_m)
        if record.values.shape[:2] != record.window.shape:
            raise MtrlError(f"raster shape {record.values.shape} does not match {record.window}")
    elif isinstance(record, Job):
        for points in (record.zone, record.cleaned):
            if points.shape[1:] != (2,) or (np.abs(points) > MAX_NUMBER).any():
                raise MtrlError(
                    f"a job's points must have shape (n, 2) and lie within ±{MAX_NUMBER:g}; "
                    f"their shape is {points.shape}"
                )


def layers_to_messages(layers: Layers) -> list[Any]:
    """Return a named Raster message for each of `layers`."""
    return [to_message(layer, msg.Raster, name=name) for name, layer in layers.items()]


def layers_from_messages(messages: Any) -> Layers:
    """Return the rasters of the Raster `messages`, by name."""
    return {message.name: from_message(message, Raster) for message in messages}


def memory_to_message(memory: PackedMemory) -> Any:
    """Convert `memory` to a PackedMemory message, without unpacking its layers."""
    layers = [
        msg.PackedLayer(name=name, planes=array.array("B", planes))
        for name, planes in memory.layers.items()
    ]
    return to_message(memory, msg.PackedMemory, layers=layers)


def memory_from_message(message: Any) -> PackedMemory:
    """Convert a PackedMemory `message`, without unpacking its layers."""
    layers = {layer.name: layer.planes.tobytes() for layer in message.layers}
    area_statistics = tuple(from_message(entry, AreaStatistics) for entry in message.upkeep)
    return PackedMemory(message.sessions, message.lessons, layers, area_statistics)


@cache
def _get_encoders(message_type: Any) -> list[tuple[str, Any]]:
    return [
        (name, _create_encoder(message_type, idl_type))
        for name, idl_type in message_type.get_fields_and_field_types().items()
    ]


def _create_encoder(message_type: Any, idl_type: str) -> Any:
    """Return the function that converts a value for a field of `idl_type` in `message_type`."""
    if idl_type == "mtrl_interfaces/Array":
        is_streamed = message_type in (msg.RoomUpdate, msg.Plan)
        return partial(
            _encode_array, _MIN_STREAM_DEFLATE_BYTES if is_streamed else _MIN_DEFLATE_BYTES
        )
    # Saturate, since an overflowing count would make the message unserialisable.
    if idl_type.startswith("uint"):
        max_count = int(np.iinfo(idl_type).max)
        return lambda count: min(int(count), max_count)
    if idl_type == "sequence<string>":
        return list
    if "/" not in idl_type:
        # The casts are required: an int or a NumPy scalar in a float field is serialised
        # incorrectly.
        return {"double": float, "boolean": bool, "string": _encode_string}.get(idl_type, int)
    nested_type = getattr(msg, idl_type.split("/")[1].removesuffix(">").removesuffix(", 1"))
    if idl_type.endswith(", 1>"):
        return lambda value: (
            []
            if value is None
            else [to_message(value, nested_type, **_get_default_fields(nested_type))]
        )
    if idl_type.endswith(">") and nested_type is msg.Raster:
        return lambda record: layers_to_messages(record.to_layers())
    if idl_type.endswith(">"):
        return lambda values: [to_message(element, nested_type) for element in values]
    return lambda value: to_message(value, nested_type)


def _get_default_fields(message_type: Any) -> dict[str, str]:
    return {"name": ""} if message_type is msg.Raster else {}


def _encode_string(value: str) -> str:
    if isinstance(value, FloorState):  # its value is the integer stored in rasters
        return value.name.lower()
    return str(value.value) if isinstance(value, Enum) else value


@cache
def _get_decoders(record_type: Any) -> list[tuple[str, Any]]:
    return [(name, _create_decoder(hint)) for name, hint in get_type_hints(record_type).items()]


def _create_decoder(hint: Any) -> Any:
    """Return the function that converts a message field to the type annotation `hint`."""
    arguments = get_args(hint)
    if hint is FloorState:
        return lambda name: FloorState[name.upper()]
    if hint in (int, float, bool, str) or (not arguments and issubclass(hint, Enum)):
        return hint
    if hint is Observations:
        return lambda messages: Observations.from_layers(layers_from_messages(messages))
    if hint is Pose or dataclasses.is_dataclass(hint):
        return lambda message: from_message(message, hint)  # type: ignore[arg-type]
    if hint == tuple[str, ...]:
        return tuple
    if get_origin(hint) is tuple:
        return lambda messages: tuple(from_message(message, arguments[0]) for message in messages)
    if type(None) in arguments:
        return lambda messages: from_message(messages[0], arguments[0]) if messages else None
    return _decode_array


def _encode_array(min_deflate_bytes: int, values: NDArray[Any]) -> Any:
    dtype_index = {"f": int(values.itemsize > 4), "b": msg.Array.BOOL}.get(values.dtype.kind, 2)
    data = values.astype(_DTYPES[dtype_index], copy=False).tobytes()
    deflated = len(data) >= min_deflate_bytes
    return msg.Array(
        kind=dtype_index,
        shape=array.array("I", values.shape),
        deflated=deflated,
        data=array.array("B", zlib.compress(data, 1) if deflated else data),
    )


def _decode_array(message: Any) -> NDArray[Any]:
    try:
        dtype, data = _DTYPES[message.kind], message.data
        if message.deflated:
            size = min(math.prod(message.shape) * dtype.itemsize, _MAX_ARRAY_BYTES)
            data = bytearray(zlib.decompressobj().decompress(data, size + 1))
        return np.frombuffer(data, dtype).reshape(message.shape)
    except (IndexError, ValueError, zlib.error) as error:
        raise MtrlError(f"a message holds a malformed array ({error})") from error


def to_stamp(time_s: float) -> Any:
    """Convert `time_s` to a Time message, rounded to microseconds."""
    sec, microseconds = divmod(round(time_s * 1e6), 10**6)
    # A time derived from another node's stamp may overflow the int32 field.
    return Time(sec=min(max(sec, -(2**31)), 2**31 - 1), nanosec=microseconds * 1000)


def to_quaternion(yaw: float) -> Any:
    """Return the Quaternion message for a rotation of `yaw` radians about z."""
    return Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))


def to_pose(pose: Pose) -> Any:
    """Convert the planar `pose` to a geometry_msgs/Pose."""
    position = Point(x=float(pose.x), y=float(pose.y))
    return PoseMessage(position=position, orientation=to_quaternion(pose.yaw))


def to_path(path: PosePath, header: Any) -> Any:
    """Convert `path` to a Path message whose poses all have `header`."""
    stamped = [PoseStamped(header=header, pose=to_pose(Pose(*row))) for row in path.poses.tolist()]
    return Path(header=header, poses=stamped)


def to_grid(grid: OccupancyMap, frame_id: str) -> Any:
    """Convert `grid` to an OccupancyGrid message in the frame `frame_id`."""
    message = OccupancyGrid(data=array.array("b", grid.cells.tobytes()))
    message.header.frame_id = frame_id
    message.info.height, message.info.width = grid.cells.shape
    message.info.resolution, message.info.origin = float(grid.resolution_m), to_pose(grid.origin)
    return message


def to_display_grid(raster: Raster, frame_id: str) -> Any:
    """Convert `raster` to an OccupancyGrid for RViz, in the frame `frame_id`.

    Its maximum, or 1 if that is larger, maps to the top of the colour scale.
    """
    known = np.isfinite(raster.values)
    values = np.where(known, raster.values, 0)
    cells = np.where(known, 98 * values / max(values.max(initial=0), 1), -1).astype(np.int8)
    return to_grid(OccupancyMap(cells, raster.window.cell_m, Pose(*raster.window.corner)), frame_id)
