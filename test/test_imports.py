"""Tests which slow libraries each entry point imports, since they set its start-up time."""

import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest

from mtrl_ros.common.resources import find_config_directory

SLOW_LIBRARIES = """aiohttp matplotlib numba numpy.f2py rosbags scipy.fft scipy.linalg scipy.ndimage
scipy.optimize scipy.signal scipy.sparse scipy.spatial scipy.special scipy.stats"""
# The libraries that each node may import at its start, including those that SciPy imports itself.
ALLOWED_LIBRARIES = {
    "cameras": "scipy.ndimage",
    "console": "aiohttp",
    "driver": "",
    "explorer": "scipy.linalg scipy.ndimage scipy.sparse scipy.spatial scipy.special",
    "grid": "numba scipy.linalg scipy.ndimage scipy.sparse scipy.spatial scipy.special",
    "path_server": "",
    "planner": "numba scipy.linalg scipy.ndimage scipy.sparse",
    "session": "scipy.fft scipy.linalg scipy.ndimage scipy.special",
    "sim": "numba scipy.ndimage",
    "store": "scipy.fft scipy.linalg scipy.ndimage scipy.special",
}
# Older releases of SciPy import more of their own subpackages.
REQUIRES_RECENT_SCIPY = pytest.mark.skipif(
    tuple(map(int, version("scipy").split(".")[:2])) < (1, 18), reason="SciPy is older than 1.18"
)


def list_imported_modules(code):
    """Run `code` in a new interpreter, and return the names of the modules that it imports."""
    script = f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{code}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def list_slow_imports(code):
    return list_imported_modules(code) & set(SLOW_LIBRARIES.split())


def build_cli_code(*arguments):
    return f"sys.argv[1:] = {list(map(str, arguments))}\nimport mtrl_ros.__main__"


@REQUIRES_RECENT_SCIPY
@pytest.mark.skipif(not find_spec("mtrl_interfaces"), reason="ROS is not installed")
@pytest.mark.parametrize("node", ALLOWED_LIBRARIES)
def test_node_imports_only_its_allowed_libraries(node):
    code = f"from mtrl_ros.ros.node_loader import load_node_module\nload_node_module({node!r})"
    assert list_slow_imports(code) == set(ALLOWED_LIBRARIES[node].split())


@REQUIRES_RECENT_SCIPY
def test_plan_command_imports_only_its_allowed_libraries(tmp_path):
    map_file = find_config_directory() / "worlds/hotel_room.map.yaml"
    arguments = "--start", 1, 1, 0, "--zone", "0,0 2,0 2,2", "--out", tmp_path / "path.csv"
    imported = list_slow_imports(build_cli_code("plan", map_file, *arguments))
    assert imported <= {"numba", "scipy.linalg", "scipy.ndimage"}


def test_help_does_not_import_numpy():
    assert "numpy" not in list_imported_modules(build_cli_code("--help"))


def test_deferred_module_is_imported_on_first_use():
    code = """
import inspect
from mtrl_ros.common.imports import defer_library_imports

defer_library_imports()
from scipy import ndimage

inspect.stack()  # reads an attribute of every module in sys.modules
assert "scipy.ndimage" not in sys.modules
assert ndimage.label([1, 0, 1])[1] == 2
"""
    assert "scipy.ndimage" in list_imported_modules(code)
