"""The ExecCondition of a systemd timer's unit: `python3 -m THIS_MODULE TIMER`.

systemd also fires a calendar timer when the clock jumps past its time, as it does when a computer
without a real-time clock first reaches NTP. This exits with 0 only if the timer fired on time.
"""

import math
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.wall_clock import SYNC_TIMEOUT_S, is_system_clock_settled

MAX_DELAY_S = 90  # systemd's default AccuracySec of 60 s, and the time to start this process


def check_trigger(timer_properties: str, now_s: float, *, is_clock_settled: bool) -> None:
    """Raise MtrlError unless an OnCalendar time has just passed on a settled clock.

    Args:
        timer_properties: The output of `systemctl show --property=TimersCalendar`.
        now_s: The Unix time.
        is_clock_settled: As returned by `is_system_clock_settled`.
    """
    if not is_clock_settled:
        raise MtrlError(f"the clock is not synchronised, and uptime is under {SYNC_TIMEOUT_S:g} s")
    expressions = re.findall(r"OnCalendar=(.+?) ;", timer_properties)
    if not expressions:
        raise MtrlError("the timer has no OnCalendar setting")
    elapses_s = (_compute_next_elapse(text, now_s - MAX_DELAY_S) for text in expressions)
    if min(elapses_s) > now_s:
        raise MtrlError(
            f"OnCalendar={', '.join(expressions)} did not elapse in the last {MAX_DELAY_S} s; "
            "the clock has jumped, or the computer was suspended"
        )


def _compute_next_elapse(expression: str, after_s: float) -> float:
    """Return the first Unix time after `after_s` that matches `expression`, or infinity."""
    output = _run_command("systemd-analyze", "calendar", f"--base-time=@{after_s:.0f}", expression)
    # The line is `Next elapse` if the local time zone is UTC, and else `(in UTC)`.
    match = re.search(r"(?:Next elapse|\(in UTC\)): \w+ (\S+ \S+) UTC", output)
    return datetime.fromisoformat(match[1]).replace(tzinfo=UTC).timestamp() if match else math.inf


def _run_command(*command: str) -> str:
    try:
        return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})
    except (OSError, subprocess.CalledProcessError) as error:
        raise MtrlError(f"{command[0]} failed: {error}") from error


def main() -> None:
    """Exit with 1, on which systemd skips the unit, unless the timer `sys.argv[1]` is on time."""
    try:
        properties = _run_command("systemctl", "show", "--property=TimersCalendar", *sys.argv[1:])
        check_trigger(properties, time.time(), is_clock_settled=is_system_clock_settled())
    except MtrlError as error:
        sys.exit(f"the scheduled clean is skipped: {error}")


if __name__ == "__main__":
    main()
