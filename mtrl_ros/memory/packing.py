"""Serialises arrays and rasters as bytes. NaNs take one bit each, and pickle is never used."""

import json
import math
import zlib
from dataclasses import astuple
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.mapping.statistics.layer_statistics import MAX_VALUES


def pack_array(values: Floats, window: GridWindow | None = None) -> bytes:
    """Serialise `values` as a JSON header line, then a zlib stream of a bit mask and the non-NaNs.

    With a `window`, values are stored as float32. Others, such as coordinates, are float64.
    """
    known = ~np.isnan(values)
    header = {"shape": values.shape, "frame": window and astuple(window)}
    body = np.packbits(known).tobytes() + values[known].astype("<f4" if window else "<f8").tobytes()
    line = json.dumps(header, default=lambda scalar: scalar.item())
    return line.encode() + b"\n" + zlib.compress(body, 1)


def unpack_array(packed: bytes) -> Floats:
    """Return the array that `pack_array` serialised as `packed`. Raises MtrlError if corrupt."""
    return _decode(packed)[0]


def unpack_raster(packed: bytes) -> Raster:
    """Return the raster that `pack_array` serialised as `packed`. Raises MtrlError if corrupt."""
    values, window = _decode(packed)
    return Raster(GridWindow(*window), values)


def _decode(packed: bytes) -> tuple[Floats, Any]:
    try:
        header_end = packed.index(b"\n")
        header = json.loads(packed[:header_end])
        size, dtype = math.prod(header["shape"]), "<f4" if header["frame"] else "<f8"
        if not 0 <= size <= MAX_VALUES:  # bounds the allocation if the header is corrupt
            raise ValueError(f"expected 0 to {MAX_VALUES} values, got {size}")
        body = zlib.decompressobj().decompress(memoryview(packed)[header_end + 1 :], 9 * size + 1)
        mask_bytes = math.ceil(size / 8)
        known = np.unpackbits(np.frombuffer(body, np.uint8, mask_bytes), count=size).view(bool)
        values = np.full(size, np.nan, dtype)
        values[known] = np.frombuffer(body, dtype, offset=mask_bytes)
        return values.reshape(header["shape"]), header["frame"]
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise MtrlError(f"it is damaged: an array does not unpack ({error})") from error
