"""Two 12×11 mazes that follow the paper's description, since its text does not give its own."""

import numpy as np

from mtrl_ros.experiments.gridworld import build_grid_successors
from mtrl_ros.learning.paths import Maze

LAYOUTS = {
    "open": """
        S...........
        ...B....B...
        ...B....B...
        ......B.....
        .BB...B...B.
        ..........B.
        ....BB......
        .B......BB..
        .B...B......
        .....B...B..
        ...........G
    """,
    "occluded": """
        S...........
        ............
        BBBBBBBB....
        ............
        ...BBBBBBB..
        ...B.....B..
        ...B..G..B..
        ...B.....B..
        ...BBBB.BB..
        ............
        ............
    """,
}


def parse_layout(name: str) -> np.ndarray:
    """Return the layout `name` as a letter array: S is the start, G the goal and B a barrier."""
    return np.array([list(row) for row in LAYOUTS[name].split()])


def maze(name: str) -> Maze:
    """Return the maze `name`, a key of `LAYOUTS`."""
    letters = parse_layout(name)
    start, goal = (int(np.argmax(letters == letter)) for letter in "SG")
    return Maze(build_grid_successors(letters != "B"), start, goal)
