"""Cached machine code always agrees with the source, in every module that it depends on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mtrl_ros

DEPENDENCY = """
from typing import NamedTuple
import numpy as np
from mtrl_ros.common.kernels import kernel

SCALE = 2
OFFSET = 0
TABLE = np.array([0, 0])

class Pair(NamedTuple):
    first: int
    second: int

@kernel
def add_one(value):
    return value + 1
"""
PROGRAM = """
import dependency
from dependency import SCALE, TABLE, Pair, add_one
from mtrl_ros.common.kernels import kernel

@kernel
def compute_sum(pair):
    return add_one(pair.first) * SCALE + TABLE[1] + dependency.OFFSET

pair = Pair(first=10, second=20)
print(compute_sum(pair), sum(compute_sum.stats.cache_hits.values()))
"""


def run_program(directory, dependency=DEPENDENCY, **environment):
    """Return the kernel's result, the number of cache hits, and stderr."""
    (directory / "dependency.py").write_text(dependency)
    (directory / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | environment
    command = [sys.executable, "-B", directory / "program.py"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return *map(int, process.stdout.split()), process.stderr


def test_change_in_another_module_invalidates_the_cache(tmp_path):
    assert run_program(tmp_path) == (22, 0, "")
    assert run_program(tmp_path, "# a comment\n" + DEPENDENCY) == (22, 1, "")
    for old, new, expected in [
        ("SCALE = 2", "SCALE = 3", 33),
        ("OFFSET = 0", "OFFSET = 5", 27),
        ("[0, 0]", "[0, 7]", 29),
        ("value + 1", "value + 2", 24),
        ("first: int\n    second: int", "second: int\n    first: int", 22),
    ]:
        assert run_program(tmp_path, DEPENDENCY.replace(old, new)) == (expected, 0, "")


@pytest.mark.parametrize("has_user_cache", [True, False])
def test_read_only_installation_runs(tmp_path, has_user_cache):
    package = Path(mtrl_ros.__file__).parent
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package / "common", tmp_path / "mtrl_ros/common", ignore=ignored)
    (tmp_path / "mtrl_ros/__init__.py").touch()
    (tmp_path / "mtrl_ros/__pycache__").touch()  # a file blocks the directory, even for root
    if not has_user_cache:
        (tmp_path / "user").touch()
    environment = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "user")}
    run_program(tmp_path, **environment)
    result, hit_count, stderr = run_program(tmp_path, **environment)
    assert (result, hit_count) == (22, int(has_user_cache))
    assert ("set NUMBA_CACHE_DIR" in stderr) != has_user_cache
