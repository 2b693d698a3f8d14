"""Finds Gazebo, and installs it from conda-forge for `make gazebo`."""

import asyncio
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from mtrl_ros.common.errors import MtrlError

PACKAGES = ("gz-sim 10.1.*", "gz-transport-python 15.*", "gz-msgs-python 12.*", "sqlite >=3.45")
LOCAL_PREFIX = Path(sys.prefix, "gazebo")


class GazeboInstallation(NamedTuple):
    """An installed Gazebo, with either `ros_gz_bridge` or a Python for the built-in bridge."""

    prefix: Path
    ros_gz_bridge: Path | None = None
    python: Path | None = None  # An interpreter that has `gz.transport`.


def find_gazebo() -> GazeboInstallation:
    """Return the installation from `make gazebo`, or else the one on the PATH."""
    command = shutil.which("gz", path=f"{LOCAL_PREFIX / 'bin'}:{os.environ.get('PATH', '')}")
    if command is None:
        raise MtrlError("Gazebo was not found: run `make gazebo`, or put `gz` on the PATH")
    prefix = Path(command).parent.parent.resolve()
    for ros_prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(":")):
        if (program := Path(ros_prefix, "lib/ros_gz_bridge/parameter_bridge")).exists():
            return GazeboInstallation(prefix, ros_gz_bridge=program)
    if any(prefix.glob("lib/python3*/*-packages/gz/transport")):
        return GazeboInstallation(prefix, python=prefix / "bin/python3")
    raise MtrlError(
        f"the Gazebo in {prefix} has no gz.transport for Python: "
        "install ros_gz_bridge, or run `make gazebo`"
    )


def install_gazebo(prefix: Path) -> None:
    """Install Gazebo from conda-forge into `prefix`, and link `LOCAL_PREFIX` to it."""
    import rattler  # only `make gazebo` installs it
    from rattler.exceptions import GatewayError, SolverError

    print(f"Installing Gazebo in {prefix}: 3 GB and a few minutes.", flush=True)
    virtual_packages = rattler.VirtualPackage.detect()
    try:
        records = asyncio.run(
            rattler.solve(["conda-forge"], PACKAGES, virtual_packages=virtual_packages)
        )
    except SolverError:
        sys.exit("error: conda-forge offers no Gazebo Jetty for this machine")
    except GatewayError as error:
        sys.exit(f"error: conda-forge cannot be reached: {error}")
    asyncio.run(rattler.install(records, prefix))
    LOCAL_PREFIX.unlink(missing_ok=True)
    LOCAL_PREFIX.symlink_to(prefix)


def _is_missing() -> bool:
    try:
        find_gazebo()
    except MtrlError:
        return True
    return False


if __name__ == "__main__" and _is_missing():
    install_gazebo(Path(sys.argv[1]).resolve())
