"""Shortens the start of a process by deferring the library subpackages that it may never use.

A node imports many modules only for a record type or a settings class, and those modules import
SciPy. Only entry points call these functions, so a program that imports mtrl_ros is not affected.
"""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# Write `from scipy import spatial`. `from scipy.spatial import KDTree` is never deferred.
DEFERRED_MODULES = (
    "numpy.f2py",  # unused, but SciPy reads every attribute of NumPy
    "numpy.testing",  # as above
    "scipy.fft",
    "scipy.linalg",
    "scipy.ndimage",
    "scipy.sparse",
    "scipy.spatial",
    "scipy.special",
)


class _DeferredModule(ModuleType):
    """A proxy that imports the module of its name when one of its attributes is first read.

    Unlike the modules of `importlib.util.LazyLoader`, it is not in `sys.modules`. `inspect`, which
    rclpy's logger calls, reads an attribute of every module there, and would load them all.
    """

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module(self.__name__), name)
        setattr(self, name, value)
        return value


def defer_library_imports() -> None:
    """Make `from PACKAGE import SUBPACKAGE` return a proxy for each of `DEFERRED_MODULES`.

    Importing such a module by its full name still loads it immediately.
    """
    for name in DEFERRED_MODULES:
        package_name, _, attribute = name.rpartition(".")
        package = importlib.import_module(package_name)
        if name not in sys.modules:
            setattr(package, attribute, _DeferredModule(name))


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the collector during imports, and exclude their objects from later collections."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
