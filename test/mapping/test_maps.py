"""Tests loading and validating map files."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from external_data import load_public_map_index
from factories import corrupt_bytes, make_room_pixels, write_map
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.map_files import load_keepout, load_map

GREYS = make_room_pixels()
CELLS = np.select([GREYS == 254, GREYS == 0], [FREE, OCCUPIED], UNKNOWN)[::-1]


@pytest.mark.parametrize("yaw", [0.0, 0.4, math.pi, -2.0])
def test_window_lookup_equals_point_lookup(yaw):
    floor_map = OccupancyMap(CELLS.astype(np.int8), 0.05, Pose(5e5 + 0.013, -3.021, yaw))
    window = GridWindow.from_points(floor_map.compute_floor_bounds(), 0.025, 2.0)
    # On a border.
    assert (
        floor_map.sample_window(window) != floor_map.sample_points(window.compute_all_centres())
    ).sum() <= 2


def test_public_maps_have_published_free_area():
    for row in load_public_map_index().values():
        assert load_map(row["yaml"]).free_m2 == pytest.approx(float(row["free_m2"]), rel=0.03)


def make_translucent_image():
    alpha = np.where(GREYS == 205, 254, 255).astype(np.uint8)
    return Image.fromarray(np.dstack([np.where(GREYS == 205, 254, GREYS)] * 3 + [alpha]))


@pytest.mark.parametrize(
    ("image", "overrides"),
    [
        (None, {}),
        (None, {"free_thresh": 0.25}),
        (None, {"mode": "Scale", "negate": False}),
        (None, {"image": "room.bmp"}),
        (None, {"resolution": "5e-2", "comment": "made by a tool"}),
        (Image.fromarray(255 - GREYS), {"negate": True}),
        (Image.fromarray(CELLS[::-1].astype(np.uint8)), {"mode": "RAW"}),
        (Image.fromarray(GREYS).convert("RGB"), {"image": "room.png"}),
        (Image.fromarray(GREYS).convert("P"), {"image": "room.png"}),
        (Image.fromarray(GREYS.astype(np.uint16) * 257), {"image": "room.png"}),
        (make_translucent_image(), {"image": "room.png"}),
    ],
)
def test_all_image_encodings_give_same_cells(tmp_path, image, overrides):
    floor_map = load_map(write_map(tmp_path, image, **overrides))
    np.testing.assert_array_equal(floor_map.cells, CELLS)
    assert floor_map.free_m2 == pytest.approx(6.0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_paths_encodings_and_line_endings_are_accepted(tmp_path, encoding):
    path = write_map(tmp_path)
    text = path.read_text().replace("room.pgm", r"C:\Users\Zoë\maps\room.pgm")
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    rows = "\r\n".join(" ".join(map(str, row)) for row in GREYS)
    (tmp_path / "room.pgm").write_bytes(f"P2\r\n# note\r\n70 50\r\n255\r\n{rows}\r\n".encode())
    np.testing.assert_array_equal(load_map(path).cells, CELLS)


def test_rows_run_top_down_and_origin_yaw_rotates_map(tmp_path):
    image = Image.fromarray(np.array([[0, 254], [254, 254]], np.uint8))
    floor_map = load_map(write_map(tmp_path, image, resolution=1, origin=[5, 0, math.pi / 2]))
    points = np.array([[3.5, 0.5], [4.5, 0.5], [5.5, 0.5]])
    assert floor_map.sample_points(points).tolist() == [OCCUPIED, FREE, UNKNOWN]
    np.testing.assert_allclose(floor_map.compute_centres(np.array([1]), np.array([0])), points[:1])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-1e3, 1e3), st.floats(-4, 4), st.floats(0.01, 0.5))
def test_cropping_preserves_cell_positions(x, yaw, resolution_m):
    floor_map = OccupancyMap.from_occupancy(CELLS, resolution_m, Pose(x, -x, yaw))
    points = floor_map.compute_centres(*np.indices(CELLS.shape))
    assert floor_map.crop().cells.shape == (42, 62)
    np.testing.assert_array_equal(floor_map.crop().sample_points(points), CELLS)


def test_graded_occupancy_is_thresholded():
    graded = OccupancyMap.from_occupancy(np.array([[-1, 0, 20, 50, 70, 100, 120]]), 0.05, Pose())
    assert graded.cells[0].tolist() == [UNKNOWN, FREE, FREE, UNKNOWN, OCCUPIED, OCCUPIED, UNKNOWN]


def test_only_keepout_mask_may_be_fully_occupied(tmp_path):
    path = write_map(tmp_path, Image.new("L", (4, 4)))
    assert (load_keepout(path).cells == OCCUPIED).all()
    with pytest.raises(MtrlError, match="no free floor"):
        load_map(path)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"resolution": None}, "resolution is missing"),
        ({"resolution": "0,05"}, "resolution must be a number .* not '0,05'"),
        ({"resolution": math.nan}, "resolution must be a number"),
        ({"origin": [1, 2]}, r"origin must be \[x, y, yaw\]"),
        ({"negate": 2}, "negate must be"),
        ({"mode": "binary"}, "mode must be"),
        ({"free_thresh": 0.9}, "free_thresh must be a number from 0 to 0.65"),
    ],
)
def test_invalid_field_error_names_field(tmp_path, overrides, cause):
    with pytest.raises(MtrlError, match=f"room.yaml: {cause}"):
        load_map(write_map(tmp_path, **overrides))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("room.pgm", b"P5 70 50 255 abc", "cut off"),
        ("room.pgm", b"", "not a PGM"),
        ("room.pgm", b"P5 8000 8000 255 ", "limit of 50,000,000"),
        ("room.pgm", b"P5 900000 900000 255 ", "limit of 50,000,000"),
        ("room.pgm", b"P5 1 20000000 255 ", "100,000 a side"),
        ("room.yaml", b"", "empty"),
        ("room.yaml", b"negate: 0\nnegate: 1", "line 2 repeats 'negate'"),
        ("room.yaml", b"a: 1\norigin: [1, 2", "not valid YAML"),
        ("room.yaml", b"[" * 100_000, "nest"),
        ("room.yaml", b"#" * 4_000_001, "limit of 4,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_file(tmp_path, name, content, cause):
    path = write_map(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MtrlError, match=f"{name}: .*{cause}"):
        load_map(path)


def test_oversized_floor_is_rejected(tmp_path):
    with pytest.raises(MtrlError, match="spans 200 m by 200 m"):
        load_map(write_map(tmp_path, Image.new("L", (200, 200), 254), resolution=1))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(["room.pgm", "room.png", "room.bmp"]), st.booleans(), st.randoms())
def test_corrupt_map_loads_or_raises_one_line_error(tmp_path_factory, image, in_yaml, rng):
    directory = tmp_path_factory.getbasetemp()
    path = write_map(directory, image=image)
    corrupt_path = path if in_yaml else directory / image
    corrupt_path.write_bytes(corrupt_bytes(corrupt_path.read_bytes(), rng, max_offset=200))
    try:
        assert set(np.unique(load_map(path).cells)) <= {FREE, OCCUPIED, UNKNOWN}
    except MtrlError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)


def test_map_command_prints_json_or_one_line_error(tmp_path):
    command = [sys.executable, "-m", "mtrl_ros", "map", write_map(tmp_path), "--json"]
    assert json.loads(subprocess.check_output(command))["free_m2"] == 6.0
    (tmp_path / "room.pgm").unlink()
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert result.stderr == f"error: {command[4]}: its image room.pgm does not exist\n"
