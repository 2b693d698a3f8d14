"""Takes a message with its publisher's GID, which Jazzy's rclpy reads from rcl and discards."""

import ctypes
from typing import Any, NamedTuple

from rclpy.impl.implementation_singleton import rclpy_implementation

_RET_OK, _RET_TAKE_FAILED = 0, 401  # RCL_RET_OK and RCL_RET_SUBSCRIPTION_TAKE_FAILED
_SEQUENCE_UNSUPPORTED = 2**64 - 1  # RMW_MESSAGE_INFO_SEQUENCE_NUMBER_UNSUPPORTED

# Resolved through rclpy's extension module, to use the rcl that created the subscription.
_rcl_take = ctypes.CDLL(rclpy_implementation.__file__).rcl_take
_rcl_take.argtypes = [ctypes.c_void_p] * 4


class _MessageInfo(ctypes.Structure):
    """rmw_message_info_t, as it has been since ROS 2 Iron."""

    _fields_ = (
        ("source_timestamp", ctypes.c_int64),
        ("received_timestamp", ctypes.c_int64),
        ("publication_sequence_number", ctypes.c_uint64),
        ("reception_sequence_number", ctypes.c_uint64),
        ("implementation_identifier", ctypes.c_void_p),
        ("publisher_gid", ctypes.c_uint8 * 16),
        ("rest", ctypes.c_uint8 * 256),  # from_intra_process, and padding for future fields
    )


class BoolSample(NamedTuple):
    """A std_msgs/Bool message with its publisher's identity."""

    publisher_gid: bytes
    sequence_number: int  # per publisher, from 1; 0 if the middleware does not provide it
    data: bool


def take_bool(subscription: Any) -> BoolSample | None:
    """Take the next message from `subscription`, which no executor may serve; None if empty."""
    data, info = ctypes.c_bool(), _MessageInfo()  # the C struct consists of this one field
    with subscription.handle:
        code = _rcl_take(subscription.handle.pointer, ctypes.byref(data), ctypes.byref(info), None)
    if code == _RET_TAKE_FAILED:
        return None
    if code != _RET_OK:
        raise RuntimeError(f"rcl_take failed with the code {code}")
    sequence = info.publication_sequence_number
    return BoolSample(
        bytes(info.publisher_gid), 0 if sequence == _SEQUENCE_UNSUPPORTED else sequence, data.value
    )
