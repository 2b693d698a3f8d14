"""Fixtures for all tests."""

import pytest

from mtrl_ros.memory.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "memory.sqlite") as store:
        yield store
