"""Tests the door observation log in the store."""

import math
from dataclasses import replace

import numpy as np
import pytest
from factories import make_raster, make_record

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.mapping.doors import compute_door_centres
from mtrl_ros.mapping.layers import DOORS, SHUT, SIGHTINGS, encode_list
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.statistics.door_log import MAX_DOORS, DoorLog, append_to_door_log
from mtrl_ros.mapping.statistics.layer_statistics import decode_statistics, update_statistics
from mtrl_ros.memory.store import Store

NAN, NOW = math.nan, 1_803_940_200.0


def make_door_raster(doors):
    """Return a raster with the states in `doors`, each two cells thick and 1 m apart."""
    cells = np.zeros((3, 10 * len(doors)))
    cells[:, 0::10] = cells[:, 1::10] = doors
    return make_raster(cells)


def commit_door_states(store, doors, clock=None):
    observations = Observations(shut=make_door_raster(doors), clock=clock)
    store.commit(replace(make_record(store.count_sessions("212")), observations=observations))
    return DoorLog.from_layers(store.recall("212").layers.get)


def test_two_robots_append_to_one_log_and_new_door_is_backfilled(tmp_path):
    days = [[0, 0], [NAN, 0], [0, NAN], [1, 0], [NAN, NAN], [0, 1]]
    with Store(tmp_path / "memory") as first_store, Store(tmp_path / "memory") as second_store:
        for day, doors in enumerate(days):
            log = commit_door_states(
                (first_store, second_store)[day % 2], doors, NOW + 61 * day if day else None
            )
    np.testing.assert_array_equal(log.observations, days)
    np.testing.assert_array_equal(log.unix_s, [NAN, *(NOW + 61 * np.arange(1, 6))])
    assert compute_door_centres(log.cells) == pytest.approx(np.array([[0.1, 0.15], [1.1, 0.15]]))


def test_doors_that_stay_open_are_dropped():
    layers = {}

    def add_session(doors):
        for name, layer in append_to_door_log({SHUT: make_door_raster(doors)}, layers.get).items():
            layers[name] = decode_statistics(update_statistics(None, layer, 1), 1)
        return DoorLog.from_layers(layers.get).observations

    assert add_session([1] * 70).shape == (1, MAX_DOORS)
    counts = [add_session([0, day < 3]).shape[1] for day in range(116)]
    assert counts[100] == MAX_DOORS and 1 in counts and counts[-1] == 0
    assert add_session([1, 0])[-25:, 0].tolist() == [0] * 24 + [1]


def test_doors_are_recovered_from_statistics_without_log():
    stored = None
    for update_index, doors in enumerate([[1, 0, 0]] * 6 + [[1, 1, 0]] + [[NAN, 0, 0]] * 3, 1):
        stored = update_statistics(stored, make_door_raster(doors), update_index)
    log = DoorLog.from_layers({SHUT: decode_statistics(stored, 10)}.get)
    assert np.nanmean(log.observations, axis=0) == pytest.approx([1, 0.15], abs=0.1)
    np.testing.assert_array_equal(log.observations[-4:, 0], [1, NAN, NAN, NAN])


@pytest.mark.parametrize("cells", [[[1, 0, 0]], [[0, 0, 0]], [[-1, 0, 0], [1, 0, 0]]])
def test_log_inconsistent_with_door_cells_is_rejected(cells):
    lists = encode_list(DOORS, np.array(cells)) | encode_list(SIGHTINGS, np.zeros((1, 4)))
    layers = {
        name: decode_statistics(update_statistics(None, layer, 1), 1)
        for name, layer in lists.items()
    }
    with pytest.raises(MtrlError, match="damaged"):
        DoorLog.from_layers(layers.get)
