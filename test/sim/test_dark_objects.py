"""The key `dark` of an object in a world file."""

import pytest
from factories import write_map

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.sim.world import load_world


def load_object(directory, keys):
    path = directory / "world.yaml"
    entry = f"{{disc: [2, 1, 0.2], {keys}}}"
    map_name = write_map(directory).name
    path.write_text(f"robot_map: {map_name}\ndock: [1, 1, 0]\nfixed: [{entry}]\ndays: [{{}}]\n")
    return load_world(path).fixed[0]


@pytest.mark.parametrize(
    ("keys", "expected"), [("kind: tall, dark: true", True), ("kind: tall", False)]
)
def test_dark_is_loaded(tmp_path, keys, expected):
    assert load_object(tmp_path, keys).dark is expected


@pytest.mark.parametrize("keys", ["kind: tall, dark: 3", "kind: low, dark: true"])
def test_invalid_dark_is_refused(tmp_path, keys):
    with pytest.raises(MtrlError, match="entry 1: dark"):
        load_object(tmp_path, keys)
