"""Tests which observations of a session are learned, and how they are merged into layers."""

import numpy as np
import pytest
from factories import make_raster, make_room_pixels

from mtrl_ros.common.raster import GridWindow
from mtrl_ros.learning.persistence import DECAY
from mtrl_ros.mapping import layers as names
from mtrl_ros.mapping.layers import CHECKS, CLIFF, DIRT, MAP, TOUR, decode_list, encode_list
from mtrl_ros.mapping.statistics.layer_statistics import decode_statistics, update_statistics
from mtrl_ros.mapping.statistics.update_policy import LayerUpdate, select_update

NAN = np.nan


def make_map(column=0):
    """Return a walled room as a MAP observation, shifted by `column` cells of 5 cm."""
    pixels = make_room_pixels()
    return make_raster(np.select([pixels == 254, pixels == 0], [0, 1], NAN), 0, column, 0.05)


def merge_sessions(*sessions):
    """Return the statistics, by layer name, after completed `sessions` of observations."""
    stored = {}
    for index, observations in enumerate(sessions, 1):
        stored |= dict(LayerUpdate(observations, index).compute_layers(stored.get))
    return {name: decode_statistics(layer, len(sessions)) for name, layer in stored.items()}


def test_completed_session_contributes_its_finite_cells_and_advances_update_index():
    observed = {DIRT: make_raster([[NAN, 2, np.inf]]), names.LOW: make_raster([[NAN]])}
    update = select_update(observed | encode_list(CHECKS, [[1]]), None, 4, is_completed=True)
    assert (update.observations.keys(), update.index) == ({DIRT}, 5)
    assert update.observations[DIRT].window == GridWindow(0.1, 0, 1, 1, 1)


def test_session_without_observations_does_not_advance_update_index():
    assert select_update({DIRT: make_raster([[NAN]])}, None, 4, is_completed=True).index == 4


def test_aborted_session_contributes_only_cliffs_and_map_and_keeps_update_index():
    observed = {DIRT: make_raster([[2]]), CLIFF: make_raster([[1]]), MAP: make_map()}
    update = select_update(observed, None, 4, is_completed=False)
    assert (update.observations.keys(), update.index) == ({CLIFF, MAP}, 4)


def test_aborted_session_without_cliffs_contributes_nothing():
    observed = {DIRT: make_raster([[2]]), MAP: make_map()}
    assert select_update(observed, None, 4, is_completed=False) == LayerUpdate({}, 4)


@pytest.mark.parametrize("is_completed", [True, False])
def test_session_cannot_clear_a_cliff(is_completed):
    observed = {CLIFF: make_raster([[1, 0, 1]])}
    update = select_update(observed, None, 0, is_completed=is_completed)
    np.testing.assert_array_equal(update.observations[CLIFF].values, [[1, NAN, 1]])
    assert observed[CLIFF].values.tolist() == [[1, 0, 1]]


@pytest.mark.parametrize(
    ("shift_cells", "expected_names", "expected_index"), [(0, {MAP, CLIFF}, 2), (20, set(), 1)]
)
def test_session_is_learned_only_in_frame_of_stored_map(
    shift_cells, expected_names, expected_index
):
    stored_map = update_statistics(None, make_map(), 1)
    observed = {MAP: make_map(shift_cells), CLIFF: make_raster([[1]])}
    update = select_update(observed, stored_map, 1, is_completed=True)
    assert (update.observations.keys(), update.index) == (expected_names, expected_index)


def test_raster_accumulates_decayed_statistics_in_observed_cells_only():
    dirt = merge_sessions({DIRT: make_raster([[1, 5]])}, {DIRT: make_raster([[3]])})[DIRT]
    assert dirt.weight[0] == pytest.approx([1 + DECAY, 1])
    assert dirt.mean[0] == pytest.approx([(DECAY + 3) / (1 + DECAY), 5])
    assert (dirt.last.tolist(), dirt.age.tolist()) == ([[3, 5]], [[0, 1]])


def test_list_is_replaced_by_latest_observation():
    layers = merge_sessions(encode_list(TOUR, [[0, 0], [1, 1]]), encode_list(TOUR, [[2, 3]]))
    assert decode_list(layers[TOUR].latest, 2).tolist() == [[2, 3]]
    assert layers[TOUR].weight.max() == 1


def test_door_observation_adds_door_log_and_clock_is_not_stored():
    observed = {names.SHUT: make_raster([[1, 1, 0]])} | encode_list(names.CLOCK, [[1, 2]])
    expected = {names.SHUT, names.DOORS, names.SIGHTINGS, names.SEEN_OPEN}
    assert merge_sessions(observed).keys() == expected
