"""The entry point. Commands import their dependencies lazily, so that `--help` is fast."""

import gc
import os
import sys

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.imports import defer_library_imports
from mtrl_ros.ros.distro import check_distro

_SIGINT_EXIT_CODE = 130
# Allocations between collections. Importing the libraries creates many long-lived objects.
_GC_THRESHOLD = 50_000


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command != "launch":  # whose forked nodes would inherit these settings
        # More threads do not help on narrow matrices.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(_GC_THRESHOLD)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        if command in ("launch", "doctor"):
            check_distro()  # first, since an old ROS ships a Typer that cannot parse the commands
        if command in ("plan", "simulate"):
            defer_library_imports()
        # Inside the try, so that an early Ctrl-C prints no traceback.
        from mtrl_ros.cli.app import app

        app(prog_name="mtrl")
    except MtrlError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_SIGINT_EXIT_CODE)
    finally:
        gc.freeze()  # avoids a slow collection of Numba's objects at exit
