"""Tests merging observations across stages, and their serialisation to layers."""

from dataclasses import fields, replace

import numpy as np
import pytest
from factories import make_raster

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.mapping.contact.object_habit import Check, Gaussian, Habit
from mtrl_ros.mapping.contact.outline import Outline
from mtrl_ros.mapping.doors import DoorForecast, DoorPriors, RouteChoice
from mtrl_ros.mapping.layers import CHECKS, OBJECTS, OUTLINES, TOUR, encode_list
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors

NAN = np.nan
SHAPE = Gaussian(np.array([1.0, 2.0, 0.25, 0.125, 0.0, 0.5]), np.eye(6) / 64)
TRACK = Habit(SHAPE, np.full(3, 1 / 64), found=4.0, gone=2.0, age=3)
LINE = np.array([[0.0, 0.5], [1.0, 1.5]])


@pytest.mark.parametrize(
    ("name", "overlap"),
    [
        *((name, [0, 1, 2]) for name in ("tall", "grip", "dirt")),
        ("low", [0, 0, 1]),
        ("touched", [1, 1, 2]),
        ("base", [0, 0, 1]),
        ("shut", [1, 0, 1]),
    ],
)
def test_merge_keeps_both_stages_and_applies_layer_rule_in_overlap(name, overlap):
    earlier = Observations(**{name: make_raster([[1, 0, 1, 2, NAN]])})
    later = Observations(**{name: make_raster([[1, 0, 1, 0, 1]], column=1)})
    merged = earlier.merge_with(Observations()).merge_with(later)
    assert getattr(merged, name).values.tolist() == [[1, *overlap, 0, 1]]


def test_merge_with_different_cell_sizes_keeps_both_stages():
    earlier = Observations(tall=make_raster(np.ones((2, 2)), cell_m=0.05))
    tall = earlier.merge_with(Observations(tall=make_raster([[0]], column=3))).tall
    assert [tall.sample_point(np.array([x, 0.05])) for x in (0.05, 0.35)] == [1, 0]


def test_later_values_and_tour_override_and_empty_stage_changes_nothing():
    earlier = Observations(values={"a": make_raster([[1, 1]]), "b": make_raster([[3]])}, tour=LINE)
    later = Observations(values={"a": make_raster([[2, NAN]])}, tour=LINE + 1, objects=(TRACK,))
    merged = earlier.merge_with(later).merge_with(Observations())
    assert {goal: layer.values.tolist() for goal, layer in merged.values.items()} == {
        "a": [[2, 1]],
        "b": [[3]],
    }
    assert merged.tour is later.tour
    assert merged.objects is later.objects


@pytest.mark.parametrize(
    "stages", [[True, True], [False, True], [True, False], [False, False], [None, True, None]]
)
def test_object_is_counted_once_per_job_and_contact_overrides_absence(stages):
    track = TRACK
    for is_present in stages:
        track = (
            track.not_met(SHAPE) if is_present is None else track.checked(is_present)
        ).resumed()
    expected = TRACK.checked(any(stages))
    assert (track.found, track.gone, track.age) == pytest.approx((expected.found, expected.gone, 0))
    assert track.trusted == any(stages)


def test_unobserved_object_ages_by_one_session_per_job():
    assert TRACK.not_met(SHAPE).resumed().not_met(SHAPE).age == TRACK.age + 1


@pytest.mark.parametrize("record_type", [Observations, Priors])
def test_every_field_round_trips_through_layers(record_type):
    special = {"tour": LINE, "cleaned": LINE + 1, "values": {"bed": make_raster([[[1, 2]]])}}
    special["objects"] = (replace(TRACK, check=Check.GONE), replace(TRACK, trusted=True))
    pole_outline = Outline(Pose(1.0, 2.0, 0.5), np.ones((2, 3)), np.ones((3, 7)), LINE)
    special["outlines"] = (Outline(), pole_outline)
    special["dock_outline"] = LINE + 2
    special |= {"way_in": LINE, "clock": 1.8e9, "choices": (RouteChoice(*map(float, range(12))),)}
    forecast = DoorForecast(np.ones(1), np.full((1, 1), 0.5), np.full((1, 1), 0.25))
    special["doors"] = DoorPriors(np.array([[0.0, 1, 2]]), forecast, np.ones(1), clock=1.8e9)
    special["doors"] = replace(special["doors"], later_probabilities=np.full(1, 0.75))
    special["areas"] = ()  # Areas are sent with the job, not as layers.
    expected = {
        field.name: special.get(field.name, make_raster([[n]]))
        for n, field in enumerate(fields(record_type))
    }
    restored = record_type.from_layers(record_type(**expected).to_layers())
    assert [track.check for track in restored.objects] == [Check.GONE, Check.PENDING]
    for name, value in vars(restored).items():
        if name == "objects":
            np.testing.assert_equal(
                [track.row() for track in value], [track.row() for track in expected[name]]
            )
        else:
            assert repr(value) == repr(expected[name])
    assert repr(record_type.from_layers(record_type().to_layers())) == repr(record_type())


@pytest.mark.parametrize("name", [OBJECTS, CHECKS, OUTLINES, TOUR])
def test_malformed_list_is_rejected(name):
    layers = Observations(objects=(TRACK,)).to_layers() | encode_list(name, np.ones((1, 5)))
    with pytest.raises(MtrlError, match="damaged"):
        Observations.from_layers(layers)
