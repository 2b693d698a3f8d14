"""A room that is cleaned in about a minute and a half of simulated time."""

import yaml
from factories import write_map

DOCK = (0.5, 0.5, 0.0)
WALLS = [
    [1.5, -0.05, 3.2, 0.1, 0],
    [1.5, 2.05, 3.2, 0.1, 0],
    [-0.05, 1.0, 0.1, 2.2, 0],
    [3.05, 1.0, 0.1, 2.2, 0],
]
SHOE = {"kind": "low", "disc": [1.8, 1.1, 0.08]}


def write_world(directory, days=({},), fixed=()):
    """Write a 3 m by 2 m world with the places `window` and `door`, and return its path."""
    world = {
        "name": "cell",
        "robot_map": write_map(directory).name,
        "dock": list(DOCK),
        "places": {"window": [2.5, 1.5], "door": [2.5, 0.5]},
        "fixed": [{"kind": "tall", "box": box} for box in WALLS] + list(fixed),
        "days": list(days),
    }
    (directory / "cell.yaml").write_text(yaml.safe_dump(world))
    return directory / "cell.yaml"
