"""Converts session summaries and area results to and from database rows."""

import json
import math
from collections.abc import Sequence
from dataclasses import Field, fields, replace
from typing import Any

from mtrl_ros.common.records.area import AreaResult
from mtrl_ros.memory.records import Summary
from mtrl_ros.memory.result_entry import ResultEntry
from mtrl_ros.memory.schema import Row

_MAX_INTEGER = 2**63 - 1  # The largest INTEGER in SQLite.
_SESSION_FIELDS = [column for column in fields(Summary) if column.name not in ("room", "areas")]
_ENTRY_FIELDS, _RESULT_FIELDS = fields(ResultEntry)[:-1], fields(AreaResult)


def summary_to_row(summary: Summary) -> Row:
    """Return the columns of the sessions table for `summary`, from `id` on."""
    return _encode_columns(_SESSION_FIELDS, summary.to_json())


def summary_from_row(row: Row, areas: tuple[AreaResult, ...] = ()) -> Summary:
    """Build a summary from a full `row` of the sessions table and its results `areas`."""
    values = _decode_columns(_SESSION_FIELDS, row[3:])
    parts = json.loads(values.get("parts", "[]"))
    return replace(Summary.from_json(values | {"room": row[0], "parts": parts}), areas=areas)


def entry_to_row(entry: ResultEntry) -> Row:
    """Return the columns of the results table for `entry`, without `room`."""
    return _encode_columns(_ENTRY_FIELDS, vars(entry)) + _encode_columns(
        _RESULT_FIELDS, entry.result.to_json()
    )


def entry_from_row(row: Row) -> ResultEntry:
    """Build an entry from a full `row` of the results table."""
    _, session, position, robot, job_at, *result = row
    return ResultEntry(
        session,
        position,
        robot,
        job_at,
        AreaResult.from_json(_decode_columns(_RESULT_FIELDS, result)),
    )


def _encode_columns(columns: Sequence[Field[Any]], values: dict[str, Any]) -> Row:
    """Normalise `values` to exactly what SQLite will return, as the checksum requires."""
    row = list[Any]()
    for column in columns:
        value = values[column.name]
        if column.type is float:
            row.append(float(value) + 0.0 if math.isfinite(value) else 0.0)
        elif column.type is int:
            row.append(min(int(value), _MAX_INTEGER))
        elif isinstance(value, list):
            row.append(json.dumps(value))
        else:
            row.append(value.encode(errors="replace").decode())
    return row


def _decode_columns(columns: Sequence[Field[Any]], row: Row) -> dict[str, Any]:
    pairs = zip(columns, row, strict=True)
    return {column.name: value for column, value in pairs if value is not None}
