"""A disk cache of compiled kernels, keyed on everything that the machine code depends on.

Numba's own cache checks only the file that defines a kernel. Constants and kernels from other
modules are compiled in too, so after an upgrade it can return code that the source contradicts.
"""

import enum
import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numba.cpython.hashing  # defines symbols that cached code may link to
import numpy as np
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.types.containers import BaseNamedTuple, BaseTuple

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import write_atomically

_KEY_LENGTH = 32  # hexadecimal digits of the SHA-256 digest in a file name
_LIBRARIES = ("math", "numba", "numpy")  # keyed on their versions; NumPy adds attributes lazily


class KernelCache(NullCache):
    """Stores one file for each kernel and signature. The file's name is its key."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, target_context: Any) -> CompileResult | None:
        """Return the cached code for the argument types in `signature`, or None on a miss."""
        # Numba's cache calls `target_context.refresh()`, which loads all that compiling needs and
        # takes 0.1 s. Cached code needs only the runtime. A compilation refreshes by itself.
        rtsys.initialize(target_context)
        file_name = self._compute_file_name(signature, target_context.codegen())
        for directory in get_cache_directories():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads((directory / file_name).read_bytes())
                return CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        """Write `result` to the first writable cache directory."""
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        file_name = self._compute_file_name(signature, result.codegen)
        for directory in get_cache_directories():
            with suppress(MtrlError), write_atomically(directory / file_name) as temporary_path:
                temporary_path.write_bytes(serialize.dumps(result._reduce()))
                return
        _warn_not_cached()

    def _compute_file_name(self, signature: Any, codegen: Any) -> str:
        toolchain = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        kernels = [_describe_kernel(callee)[0] for callee in _find_callees(self._dispatcher)]
        key = repr((toolchain, options, _describe_value(tuple(signature)), kernels))
        digest = hashlib.sha256(key.encode()).hexdigest()[:_KEY_LENGTH]
        return f"{self._dispatcher.py_func.__name__}-{digest}.kernel"


def get_cache_directories() -> list[Path]:
    """Return `NUMBA_CACHE_DIR` if it is set; else the installation's and the user's caches."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "mtrl_ros")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [Path(__file__).parents[1] / "__pycache__/kernels", Path(user_cache, "mtrl_ros/kernels")]


@cache
def _warn_not_cached() -> None:
    logging.getLogger(__name__).warning(
        "cannot write to %s, so every start compiles the kernels again; "
        "set NUMBA_CACHE_DIR to a writable directory",
        " or ".join(map(str, get_cache_directories())),
    )


def _find_callees(dispatcher: Dispatcher) -> list[Dispatcher]:
    """Return `dispatcher` and all kernels that it calls, directly or not, in a stable order."""
    callees = [dispatcher]
    for caller in callees:
        callees += [callee for callee in _describe_kernel(caller)[1] if callee not in callees]
    return callees


@cache
def _describe_kernel(dispatcher: Dispatcher) -> tuple[str, list[Dispatcher]]:
    """Return a text that changes with the kernel's code or constants, and its direct callees."""
    function = dispatcher.py_func
    names = sorted({name for code in _walk_code(function.__code__) for name in code.co_names})
    referenced = {
        name: function.__globals__[name] for name in names if name in function.__globals__
    }
    for module in [value for value in referenced.values() if isinstance(value, ModuleType)]:
        attributes = vars(module)
        referenced |= {
            f"{module.__name__}.{name}": attributes[name]
            for name in names
            if name in attributes and module.__name__.partition(".")[0] not in _LIBRARIES
        }
    referenced |= {
        name: cell.cell_contents
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        )
    }
    instructions = [
        (
            code.co_code,
            code.co_names,
            code.co_varnames[: code.co_argcount],
            [None if constant is function.__doc__ else constant for constant in code.co_consts],
        )
        for code in _walk_code(function.__code__)
    ]
    options = sorted(dispatcher.targetoptions.items())
    parts = dispatcher, options, function.__defaults__, instructions, list(referenced.items())
    callees = [value for value in referenced.values() if isinstance(value, Dispatcher)]
    return _describe_value(parts), callees


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of its nested functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _describe_value(value: Any) -> str:
    """Return a text for `value` that is the same in every process."""
    match value:
        case np.ndarray():
            return repr((value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()))
        case tuple() | list():
            return f"{_describe_value(type(value))}({','.join(map(_describe_value, value))})"
        case frozenset():
            return _describe_value(sorted(map(_describe_value, value)))
        case BaseNamedTuple():
            return _describe_value((value.instance_class, value.types))
        case BaseTuple():
            return _describe_value(value.types)
        case enum.EnumType():
            return _describe_value([value.__qualname__, *value])
        case type():
            fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
            return f"{value.__module__}.{value.__qualname__}{fields}"
        case Dispatcher():
            return f"{value.py_func.__module__}.{value.py_func.__qualname__}"
        case ModuleType():
            return value.__name__
        case None | Number() | str() | bytes() | slice() | np.generic() | np.dtype() | types.Type():
            return repr(value)
    return getattr(value, "__name__", type(value).__name__)
