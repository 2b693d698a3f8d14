"""Whether the wall clock may start a scheduled job."""

import ctypes
import sys
import time

# A computer without a real-time clock boots with the time of its last shutdown. If NTP has not
# corrected that by this uptime, there is no network time, and the clock is used as it is.
SYNC_TIMEOUT_S = 300.0
_UNSYNCHRONISED_ERROR_US = 16_000_000  # the kernel's `maxerror` while no NTP client has set it


class _Timex(ctypes.Structure):
    """Linux's `struct timex`."""

    _fields_ = (
        ("modes", ctypes.c_uint),  # 0 only reads
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("unused_fields", ctypes.c_byte * 256),
    )


def is_clock_settled(uptime_s: float, *, is_synchronised: bool) -> bool:
    """Return whether NTP has set the clock, or `uptime_s` is past the wait for it."""
    return is_synchronised or uptime_s >= SYNC_TIMEOUT_S


def is_system_clock_settled() -> bool:
    """Return `is_clock_settled` for this computer. It is always true except on Linux."""
    if sys.platform != "linux":
        return True
    timex = _Timex()
    succeeded = ctypes.CDLL(None).adjtimex(ctypes.byref(timex)) >= 0
    is_synchronised = succeeded and timex.maxerror < _UNSYNCHRONISED_ERROR_US
    uptime_s = time.clock_gettime(time.CLOCK_BOOTTIME)
    return is_clock_settled(uptime_s, is_synchronised=is_synchronised)
