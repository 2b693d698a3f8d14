"""Tests the store in real processes under SIGKILL, a full disk and missing permissions."""

import itertools
import multiprocessing
import os
import random
import resource
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from factories import make_raster, make_record

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.memory.store import Store

PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(["pytest", "yaml", "mtrl_ros.memory.store"])


def commit_sessions(path, sessions, pipe, inject_fault=None):
    """Commit `sessions` and report each on `pipe`. Session n marks cell n of the layer `low`."""
    if inject_fault:
        inject_fault()
    pipe.send("ready")
    try:
        with Store(path) as store:
            for n in sessions:
                dirt = np.random.default_rng(n).random((40, 40))
                layers = {"low": make_raster([[1]], *divmod(n, 100)), "dirt": make_raster(dirt)}
                pipe.send((n, store.commit(make_record(n, layers=layers))))
    except MtrlError as error:
        pipe.send(str(error))


def start_writer(path, sessions, inject_fault=None):
    receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)
    process = PROCESS_CONTEXT.Process(
        target=commit_sessions, args=(path, sessions, sender, inject_fault), daemon=True
    )
    process.start()
    sender.close()
    assert receiver.recv() == "ready"
    return process, receiver


def collect_reports(process, pipe):
    reports = []
    with pipe, pytest.raises(EOFError):
        while True:
            reports.append(pipe.recv())
    process.join()
    return reports


def read_session_numbers(path):
    """Return the session numbers by ID; assert that the statistics count each exactly once."""
    with Store(path) as store:
        ids = [int(summary.id) for summary in store.load_summaries("212")]
        if ids:
            weight = store.recall("212").layers["low"].weight
            assert (weight.max(), weight.sum()) == (1, len(ids))
            assert max(store.load_traces("212")) == len(ids)
    return {session_id: number for number, session_id in enumerate(ids, 1)}


def test_store_stays_consistent_across_200_random_sigkills(tmp_path):
    rng, reported, interrupted = random.Random(0), {}, 0
    for kill_index in range(200):
        # Use a new file periodically, to also interrupt file creation.
        path = tmp_path / f"memory{kill_index // 20}"
        reports = reported.setdefault(path, {})
        # Like an outbox, resend every session that was not acknowledged.
        process, pipe = start_writer(path, range(len(reports), 10_000))
        if kill_index % 2:
            reports.update([pipe.recv()])
        time.sleep(rng.uniform(0, 0.015))
        process.kill()
        reports.update(collect_reports(process, pipe))
        interrupted += Path(f"{path}-journal").exists()
        if kill_index % 4 == 3:  # Otherwise the next writer has to recover the file.
            assert reports.items() <= read_session_numbers(path).items()
            assert len(read_session_numbers(path)) - len(reports) in (0, 1)
    assert interrupted >= 10


def test_concurrent_writers_store_overlapping_sessions_once(tmp_path):
    path = tmp_path / "memory"
    writers = [start_writer(path, range(first, first + 40)) for first in (0, 20, 40)]
    reports = list(itertools.chain(*(collect_reports(*writer) for writer in writers)))
    assert len(reports) == 120
    assert set(reports) == read_session_numbers(path).items()
    assert sorted(read_session_numbers(path)) == list(range(80))


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


def test_full_disk_loses_no_data_and_commit_succeeds_later(tmp_path):
    path = tmp_path / "memory"
    *reports, error_message = collect_reports(*start_writer(path, range(5000), limit_file_size))
    assert "the disk is full" in error_message
    assert read_session_numbers(path) == dict(reports) != {}
    assert collect_reports(*start_writer(path, [len(reports)])) == [
        (len(reports), len(reports) + 1)
    ]


def drop_privileges():
    if os.geteuid() == 0:
        os.setuid(65534)


def test_read_only_directory_is_reported_and_left_unchanged():
    directory = Path(tempfile.mkdtemp())  # Other users cannot access pytest's temporary directory.
    try:
        collect_reports(*start_writer(directory / "memory", range(2)))
        (directory / "memory").chmod(0o666)
        directory.chmod(0o555)
        known, error_message = collect_reports(
            *start_writer(directory / "memory", [1, 2], drop_privileges)
        )
        assert known == (1, 2)
        assert "read-only" in error_message
        assert (
            "not accessible"
            in collect_reports(*start_writer(directory / "new", [0], drop_privileges))[0]
        )
        assert read_session_numbers(directory / "memory") == {0: 1, 1: 2}
    finally:
        directory.chmod(0o755)
        shutil.rmtree(directory)
