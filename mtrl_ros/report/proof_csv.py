"""Exports the proof of cleaning as CSV that is safe for spreadsheets and for parsers."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

from mtrl_ros.memory.result_entry import ResultEntry
from mtrl_ros.memory.store import Store
from mtrl_ros.report.formatting import to_local_time

_HEADER = (
    "room,area,date,outcome,coverage,cleaned_m2,left_m2,passes,started,ended,time_s,robot,cause,"
    "reason,bumps,dirt_g,session,picture"
)
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
# A spreadsheet displays these unchanged.
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
# A spreadsheet would evaluate these, or parse them as a number, date, time, boolean or error.
_NEEDS_ESCAPE = re.compile(
    rf"""[=+\-@#'].* | true | false
    | (?=.*\d) ([\d\W] | (?<=\d)[et](?=[\d+-]) | {_MONTH})+ (am|pm|z)?
    | \d\d?(:\d+)*\ ?[ap]""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def export_proof_csv(
    store: Store, rooms: Iterable[str], area: str | None = None, since: float = 0.0
) -> bytes:
    """Return a CSV with a row per area and job in `rooms`, oldest first.

    `area` selects one area, and `since` is the earliest Unix time. The BOM tells Excel that the
    encoding is UTF-8.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_HEADER.split(","))
    for room in rooms:
        traced = store.list_traced_sessions(room)
        for entry in sorted(store.find_results(room, area, since), key=lambda entry: entry.session):
            writer.writerow(
                [escape_cell(room), *_format_cells(entry), _format_bool(entry.session in traced)]
            )
    return text.getvalue().encode("utf-8-sig")


def escape_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would alter it, or if it has one."""
    normalised = unicodedata.normalize("NFKC", text)
    needs_escape = normalised[:1].isspace() or _NEEDS_ESCAPE.fullmatch(normalised.strip())
    return f"'{text}" if needs_escape and not _WHOLE_NUMBER.fullmatch(text) else text


def _format_cells(entry: ResultEntry) -> list[object]:
    result = entry.result
    return [
        escape_cell(result.name),
        _format_time(entry.timestamp),
        result.outcome.value,
        f"{result.coverage:.4f}",
        f"{result.cleaned_m2:.2f}",
        f"{result.left_m2:.2f}",
        result.passes,
        _format_time(result.started_at),
        _format_time(result.started_at and result.ended_at),
        f"{result.time_s:.0f}",
        escape_cell(entry.robot),
        result.cause.value,
        escape_cell(result.reason),
        result.bumps,
        f"{result.dirt_g:.2f}",
        entry.session,
    ]


def _format_time(unix_s: float) -> str:
    return to_local_time(unix_s).isoformat(timespec="seconds") if unix_s else ""


def _format_bool(value: bool) -> str:
    return "yes" if value else "no"
