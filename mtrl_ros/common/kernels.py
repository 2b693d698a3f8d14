"""Decorators that compile numerical loops with Numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from mtrl_ros.common.kernel_cache import KernelCache

# Casts a non-negative index in a kernel, which spares Numba its check for negative indices.
unsigned: Any = np.uint64


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use and cache it on disk.

    The compiled code releases the GIL, so that a node's heartbeat continues while it runs.
    """
    return _create_dispatcher(function)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, for an innermost `function` that neither allocates nor returns an array.

    It is inlined and compiled without reference counting, which would cost more than its body.
    """
    return _create_dispatcher(function, _nrt=False, forceinline=True)


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: bool
) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)
