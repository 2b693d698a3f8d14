"""Array types, and the decorators that compile loops over them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with Numba, cached on disk. The GIL is released so that heartbeats keep going."""
    return _compiled(function)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """As `kernel`, for an innermost function that neither makes nor returns an array.

    Numba counts references to every array at every call, which takes longer than a backup does.
    This leaves the counting out.
    """
    return _compiled(function, _nrt=False, forceinline=True)


def _compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    import numba  # slow to import, and most users of the types above compile nothing

    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Function, compile_(function))
