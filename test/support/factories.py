"""Factories for small synthetic inputs that several test files use."""

import numpy as np
import yaml
from PIL import Image

from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.records import Outcome, SessionRecord, Summary


def make_raster(values, row=0, column=0, cell_m=0.1):
    """Return a raster of `values` whose window starts at the cell (`row`, `column`)."""
    values = np.array(values, np.float32)
    return Raster(GridWindow(cell_m, row, column, *values.shape[:2]), values)


def make_record(session_id, room="212", outcome=Outcome.DONE, layers=None, **overrides):
    """Return a session record with the observation `layers`; `overrides` set summary fields."""
    summary = {
        "robot": "r1",
        "place": "",
        "reason": "",
        "started_at": 1.7e9,
        "time_s": 400.0,
        "distance_m": 90.0,
        "coverage": 0.98,
        "cleaned_m2": 17.6,
        "left_m2": 0.4,
        "bumps": 3,
        "dirt_g": 7.5,
        "backups": 1000,
    }
    return SessionRecord(
        Summary(id=str(session_id), room=room, outcome=outcome, **summary | overrides),
        Observations.from_layers(
            {"tall": make_raster([[0, 1], [1, np.nan]])} if layers is None else layers
        ),
        np.array([[0.0, 0.0, 0.0], [1.0, 0.25, 0.5]]),
        make_raster([[0, 1, 2], [3, 4, np.nan]]),
    )


def make_room_pixels():
    """Return the grey values of a walled 3 m by 2 m room at 5 cm, with a margin of unknown."""
    pixels = np.full((50, 70), 205, np.uint8)
    pixels[4:46, 4:66] = 0
    pixels[5:45, 5:65] = 254
    return pixels


def write_map(directory, content=None, **overrides):
    """Write the image `content` as a map and return its YAML path; `overrides` set YAML keys."""
    meta = {
        "image": "room.pgm",
        "resolution": 0.05,
        "origin": [-0.25, -0.25, 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    } | overrides
    (content or Image.fromarray(make_room_pixels())).save(directory / meta["image"])
    (directory / "room.yaml").write_text(yaml.safe_dump(meta))
    return directory / "room.yaml"


def drive_randomly(simulator, steps, seed=0, dt_s=0.1):
    """Send `steps` random commands, far beyond the limits, and return the trajectory."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        if step % 15 == 0:
            command = rng.uniform(-0.3, 0.8), rng.normal() * rng.choice([0, 0.3, 4])
        simulator.step(*command, dt_s)
    return simulator.get_trajectory()


def corrupt_bytes(content, rng, max_offset=10**9):
    """Return `content` truncated, or with a few bytes edited, at an offset below `max_offset`."""
    offset = rng.randrange(min(max_offset, len(content)))
    if rng.random() < 0.2:
        return content[:offset]
    fragments = [
        b"",
        b"[",
        b"]",
        b"{}",
        b": ",
        b"- ",
        b"\n",
        b"nan",
        b"9e99",
        b"~",
        b"*a",
        b"\0",
        b"-",
    ]
    fragment = rng.choice([*fragments, rng.randbytes(2), b"999"])
    return content[:offset] + fragment + content[offset + rng.randrange(4) :]
