"""Runs CPU-heavy functions in a subprocess, so that the console stays small and responsive."""

import asyncio
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.processes import set_parent_death_signal

_TIMEOUT_S = 180.0
_NICENESS = 10


class SubprocessWorker:
    """Runs one function at a time, each in a new low-priority process."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def run_function[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Return `function(*arguments)`, computed in a subprocess.

        `function` must be defined at module level, so that it can be pickled.

        Raises:
            MtrlError: If `function` raises it, or the subprocess fails or times out.
        """
        async with self._lock:
            with tempfile.NamedTemporaryFile() as result_file:
                process = await asyncio.create_subprocess_exec(
                    sys.executable,
                    "-P",
                    "-m",
                    __name__,
                    result_file.name,
                    stdin=asyncio.subprocess.PIPE,
                )
                try:
                    pickled_call = pickle.dumps((function, arguments))
                    await asyncio.wait_for(process.communicate(pickled_call), _TIMEOUT_S)
                except TimeoutError:
                    raise MtrlError(f"the task timed out after {_TIMEOUT_S:.0f} s") from None
                finally:
                    if process.returncode is None:
                        process.kill()
                if process.returncode:
                    raise MtrlError("the worker process failed; the robot's log has the cause")
                result: Value | MtrlError = pickle.load(result_file)
        if isinstance(result, MtrlError):
            raise result
        return result


def _run_pickled_call(result_path: Path) -> None:
    set_parent_death_signal(os.getppid())
    os.nice(_NICENESS)
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = function(*arguments)
    except MtrlError as error:
        result = error
    result_path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _run_pickled_call(Path(sys.argv[1]))
