"""The corridor with two rooms as a world file, with its map and its areas."""

import numpy as np
import yaml
from PIL import Image
from wing import make_door, make_wing, make_wing_areas

from mtrl_ros.common.occupancy import FREE
from mtrl_ros.mapping.areas.files import write_areas


def make_door_entry(number, *spans):
    """Return the world file entry for the door of room `number`, closed during `spans`."""
    return {"kind": "tall", "box": list(make_door(number).shape), "during": list(map(list, spans))}


def write_wing(directory, days=({},), **keys):
    """Write the world, map and areas files and return the world's path; `keys` set YAML keys."""
    world = make_wing()
    floor_map = world.floor_map
    pixels = np.where(floor_map.cells == FREE, 254, 0).astype(np.uint8)
    Image.fromarray(pixels[::-1]).save(directory / "wing.png")
    map_metadata = {
        "image": "wing.png",
        "resolution": floor_map.resolution_m,
        "origin": list(map(float, floor_map.origin)),
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    (directory / "wing.map.yaml").write_text(yaml.safe_dump(map_metadata))
    write_areas(directory / "wing.areas.yaml", make_wing_areas())
    document = {
        "robot_map": "wing.map.yaml",
        "areas": "wing.areas.yaml",
        "dock": list(map(float, world.dock)),
        "fixed": [{"kind": "tall", "box": list(map(float, obj.shape))} for obj in world.fixed],
        "days": list(days),
    }
    (directory / "wing.yaml").write_text(yaml.safe_dump(document | keys))
    return directory / "wing.yaml"
