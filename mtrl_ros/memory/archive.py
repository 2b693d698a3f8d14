"""Serialises a session record as a zip file of JSON and packed arrays."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context, write_atomically
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.packing import pack_array, unpack_array, unpack_raster
from mtrl_ros.memory.records import SessionRecord, Summary

_VERSION = 2


def write_record(path: Path, record: SessionRecord, **extra: object) -> None:
    """Write `record` to `path` atomically. Each `extra` is an array or is JSON-serialisable."""
    arrays = {name: value for name, value in extra.items() if isinstance(value, np.ndarray)}
    layers = record.observations.to_layers()
    index = {
        "version": _VERSION,
        "summary": record.summary.to_json(),
        "layers": list(layers),
        "floor": record.floor is not None,
        "extra": {name: value for name, value in extra.items() if name not in arrays},
        "arrays": list(arrays),
    }
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr("index.json", json.dumps(index, default=lambda scalar: scalar.item()))
        archive.writestr("path", pack_array(record.path))
        for name, values in arrays.items():
            archive.writestr(f"extra/{name}", pack_array(values))
        if record.floor is not None:
            archive.writestr("floor", pack_array(record.floor.values, record.floor.window))
        for layer_index, layer in enumerate(layers.values()):
            archive.writestr(f"layer{layer_index}", pack_array(layer.values, layer.window))


def read_record(path: Path) -> tuple[SessionRecord, dict[str, Any]]:
    """Return the record at `path` and its extra values. Raises MtrlError if it is unreadable."""
    with add_error_context(path):
        try:
            with zipfile.ZipFile(path) as archive:
                return _read_archive(archive)
        except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, KeyError) as error:
            raise MtrlError(f"it is damaged ({error})") from error


def _read_archive(archive: zipfile.ZipFile) -> tuple[SessionRecord, dict[str, Any]]:
    index = json.loads(archive.read("index.json"))
    if index["version"] > _VERSION:
        raise MtrlError("it is from a newer version of mtrl_ros")
    summary = Summary.from_json(index["summary"])
    layers = {
        name: unpack_raster(archive.read(f"layer{layer_index}"))
        for layer_index, name in enumerate(index["layers"])
    }
    floor = unpack_raster(archive.read("floor")) if index["floor"] else None
    extra = index["extra"] | {
        name: unpack_array(archive.read(f"extra/{name}")) for name in index["arrays"]
    }
    observations = Observations.from_layers(layers)
    return SessionRecord(summary, observations, unpack_array(archive.read("path")), floor), extra
