"""The learner's file format: a NumPy `.npz` archive of arrays and a JSON header, without pickle.

Nested named tuples are flattened, and each array is stored under its dotted field path, such as
`model.visits`. The field names of those tuples are therefore part of the file format.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, quote_value, write_atomically

FORMAT_VERSION = 1
_HEADER_KEY = "mtrl_learner"
# The last axis of these arrays grows as new outcomes are observed.
_RESIZABLE_ARRAYS = ("model.outcomes", "statistics.chances", "statistics.rewards")
# Exceptions that zipfile, NumPy and json raise on corrupt bytes or invalid fields.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, MemoryError),
    *(TokenError, SyntaxError, LookupError, TypeError, ValueError, OverflowError),
)


def write_archive(path: Path, header: dict[str, Any], **state: Any) -> None:
    """Atomically write `header` and the arrays and named tuples in `state` to `path`."""
    arrays = dict(entry for name, part in state.items() for entry in _flatten_arrays(name, part))
    arrays[_HEADER_KEY] = np.array(json.dumps({"format": FORMAT_VERSION, **header}))
    if not path.name:
        raise MtrlError(f"cannot write {path}: it is a directory")
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def _flatten_arrays(name: str, state: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(state, np.ndarray):
        yield name, state
    for field in getattr(state, "_fields", ()):
        part = getattr(state, field)
        if field in ("keys", "items"):  # A heap is uninitialised beyond its length.
            part = part.copy()
            part[int(state.items[0]) + 1 :] = 0
            part[0] = state.items[0]  # The heap length; index 0 of `keys` is unused.
        yield from _flatten_arrays(f"{name}.{field}", part)


class Archive:
    """An open learner file, created by `open_archive`."""

    def __init__(self, arrays: np.lib.npyio.NpzFile) -> None:
        self._arrays = arrays
        if _HEADER_KEY not in arrays:
            raise MtrlError("it is not a saved learner")
        self.header: dict[str, Any] = json.loads(str(arrays[_HEADER_KEY]))
        if self.header["format"] != FORMAT_VERSION:
            raise MtrlError(
                f"it has format {quote_value(self.header['format'])}, and this version of mtrl_ros "
                f"reads format {FORMAT_VERSION}"
            )

    def read_state[State](self, name: str, template: State) -> State:
        """Return the arrays stored under `name`, in the structure of `template`.

        Raises ValueError if a dtype or shape differs from that in `template`.
        """
        if isinstance(template, np.ndarray):
            array = np.array(self._arrays[name], order="C")
            fixed_axes = slice(-1 if name in _RESIZABLE_ARRAYS else None)
            shape_matches = (
                array.ndim == template.ndim
                and array.shape[fixed_axes] == template.shape[fixed_axes]
            )
            if array.dtype != template.dtype or not shape_matches:
                raise ValueError(f"{name} has the wrong type or size")
            return array  # type: ignore[return-value]
        if fields := getattr(template, "_fields", ()):
            return type(template)(
                *(self.read_state(f"{name}.{field}", getattr(template, field)) for field in fields)
            )
        return template


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open `path`, and re-raise corruption errors in the `with` block as MtrlError."""
    with add_error_context(path), path.open("rb") as file:
        if file.read(2) != b"PK":  # The zip magic number.
            raise MtrlError("it is not a saved learner")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                yield Archive(arrays)
        except _CORRUPTION_ERRORS as error:
            cause = str(error).partition("\n")[0][:100] or type(error).__name__
            raise MtrlError(f"it is damaged or cut short: {cause}") from error
