"""Indexes the elements of Gymnasium's finite spaces, without importing Gymnasium."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value
from mtrl_ros.learning.learner import MAX_PAIRS


class Numbering:
    """Maps the elements of a space to and from indices that start at 0.

    The space is a `Discrete`, a `MultiDiscrete` or a `Tuple` of these, nested to any depth. The
    last component varies fastest, as in `numpy.ravel_multi_index`.
    """

    def __init__(self, space: Any) -> None:
        self._space = space
        self._ranges = _get_component_ranges(space)
        # Size of each component.
        self.sizes = tuple(allowed.stop - allowed.start for allowed in self._ranges)
        self.size = math.prod(self.sizes)
        if self.size > MAX_PAIRS:
            raise MtrlError(
                f"a space of sizes {quote_value(self.sizes)} has more than "
                f"the limit of {MAX_PAIRS:,} elements"
            )

    def number(self, element: Any) -> int:
        """Return the index of `element`, or raise MtrlError if it is not in the space."""
        index = 0
        try:
            for part, allowed in zip(
                _flatten_element(self._space, element), self._ranges, strict=True
            ):
                index = index * len(allowed) + allowed.index(part)
        except (TypeError, ValueError) as error:
            raise MtrlError(f"{quote_value(element)} is not in {self._space}") from error
        return index

    def element(self, number: int) -> Any:
        """Return the element with the index `number`, in the types that the space itself uses."""
        if not isinstance(number, int | np.integer) or not 0 <= number < self.size:
            raise MtrlError(f"the numbers of {self._space} are 0 to {self.size - 1}, not {number}")
        parts = []
        for allowed in reversed(self._ranges):
            number, offset = divmod(int(number), len(allowed))
            parts.append(allowed[offset])
        return _unflatten_element(self._space, reversed(parts))


def _is_tuple(space: Any) -> bool:
    # Checked by class name, since Gymnasium's OneOf has the same attributes.
    return any(base.__name__ == "Tuple" for base in type(space).__mro__)


def _get_component_ranges(space: Any) -> list[range]:
    if _is_tuple(space):
        return [allowed for inner in space.spaces for allowed in _get_component_ranges(inner)]
    if hasattr(space, "nvec"):
        sizes = space.nvec
    elif hasattr(space, "n") and getattr(space, "shape", None) == ():
        sizes = space.n
    else:
        raise MtrlError(
            "observations and actions must be Discrete, MultiDiscrete or a Tuple of these, "
            f"not {type(space).__name__}"
        )
    pairs = zip(np.ravel(space.start).tolist(), np.ravel(sizes).tolist(), strict=True)
    return [range(start, start + size) for start, size in pairs]


def _flatten_element(space: Any, element: Any) -> Iterator[int]:
    if _is_tuple(space):
        for inner, part in zip(space.spaces, element, strict=True):
            yield from _flatten_element(inner, part)
    else:
        yield from np.asarray(element).reshape(space.shape).ravel().tolist()


def _unflatten_element(space: Any, parts: Iterator[int]) -> Any:
    if _is_tuple(space):
        return tuple(_unflatten_element(inner, parts) for inner in space.spaces)
    if hasattr(space, "nvec"):
        return np.fromiter(parts, space.dtype, space.nvec.size).reshape(space.shape)
    return next(parts)
