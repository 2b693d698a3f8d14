"""Locates the bundled worlds, profiles and RViz configuration."""

from pathlib import Path

from mtrl_ros.common.errors import MtrlError


def find_config_directory() -> Path:
    """Return the `config` directory of the checkout, or of the pip or colcon install prefix."""
    package_directory = Path(__file__).resolve().parents[1]
    installed_directories = (
        prefix / "share/mtrl_ros/config" for prefix in package_directory.parents
    )
    for directory in (package_directory.parent / "config", *installed_directories):
        if (directory / "worlds").is_dir():
            return directory
    raise MtrlError(
        f"share/mtrl_ros/config is missing from the installation at {package_directory}"
    )
