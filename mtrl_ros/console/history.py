"""Renders the report and the proof from the memory file. Runs in a `SubprocessWorker`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.memory.store import Store


def render_report(memory_path: Path, room: str) -> bytes:
    """Return the HTML report on `room` from the file at `memory_path`, as UTF-8."""
    from mtrl_ros.report.page import render_report

    with _open_store(memory_path, room) as store:
        return render_report(store, [room]).encode(errors="replace")


def render_proof(memory_path: Path, room: str) -> bytes:
    """Return the proof-of-cleaning CSV for `room` from the file at `memory_path`."""
    from mtrl_ros.report.proof_csv import export_proof_csv

    with _open_store(memory_path, room) as store:
        return export_proof_csv(store, [room])


def get_file_version(memory_path: Path) -> object:
    """Return a token that changes whenever the file at `memory_path` is modified or replaced."""
    with add_error_context(memory_path):
        file_stat = memory_path.stat()
    return file_stat.st_ino, file_stat.st_mtime_ns


@contextmanager
def _open_store(memory_path: Path, room: str) -> Iterator[Store]:
    with Store(memory_path, create=False) as store:
        if not store.count_sessions(room):
            raise MtrlError("there is no history yet; it begins with the first job")
        yield store
