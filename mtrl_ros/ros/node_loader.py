"""Imports a node's module, and those deferred libraries that the node uses during a job."""

import importlib
from types import ModuleType

from mtrl_ros.common.imports import defer_library_imports, suspend_garbage_collection

NODE_PACKAGE = "mtrl_ros.ros.nodes"
# NumPy imports the first two on first use, as in `np.median`, and every message class the third.
_COMMON_MODULES = "numpy.ma", "numpy.random", "rosidl_generator_py"
# The deferred modules that each node loads at its start, so that no job waits for an import.
# The driver uses none. The console and the path server take no part in a job, so they load theirs
# on the first request.
_PRELOADED_MODULES = {
    "cameras": ("scipy.ndimage",),
    "explorer": ("scipy.ndimage", "scipy.sparse.csgraph", "scipy.spatial", "scipy.special"),
    "gazebo": ("scipy.ndimage", "scipy.spatial"),
    "grid": ("scipy.linalg", "scipy.ndimage", "scipy.sparse.csgraph", "scipy.spatial"),
    "planner": ("scipy.ndimage", "scipy.sparse.csgraph"),
    "session": ("scipy.fft", "scipy.ndimage"),
    "sim": ("scipy.ndimage",),
    "store": ("scipy.fft", "scipy.ndimage"),
}


def load_node_module(name: str) -> ModuleType:
    """Import and return the module `name` of ros/nodes/, with or without the package's prefix."""
    name = name.removeprefix(f"{NODE_PACKAGE}.")
    with suspend_garbage_collection():
        defer_library_imports()
        for library in (*_COMMON_MODULES, *_PRELOADED_MODULES.get(name, ())):
            importlib.import_module(library)
        return importlib.import_module(f"{NODE_PACKAGE}.{name}")
