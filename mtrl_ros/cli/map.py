"""mtrl map: print the size, origin and floor area of a map file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mtrl_ros.cli.options import JsonOption


def register_commands(app: typer.Typer) -> None:
    """Add the command `map` to `app`."""
    app.command("map")(describe_map)


def describe_map(
    file: Annotated[Path, typer.Argument(help="A Nav2 map's YAML file.")],
    as_json: JsonOption = False,
) -> None:
    """Show a Nav2 map's size, origin, and free, occupied and unknown area."""
    from mtrl_ros.common.occupancy import OCCUPIED, UNKNOWN
    from mtrl_ros.mapping.map_files import load_map

    floor_map = load_map(file)
    rows, columns = floor_map.cells.shape
    cell_m2 = floor_map.resolution_m**2
    free_m2 = round(floor_map.free_m2, 4)
    occupied_m2 = round(int((floor_map.cells == OCCUPIED).sum()) * cell_m2, 4)
    unknown_m2 = round(int((floor_map.cells == UNKNOWN).sum()) * cell_m2, 4)
    (min_x, min_y), (max_x, max_y) = floor_map.compute_floor_bounds().round(3).tolist()
    if as_json:
        summary = {
            "width": columns,
            "height": rows,
            "resolution_m": floor_map.resolution_m,
            "origin": floor_map.origin,
            "free_m2": free_m2,
            "occupied_m2": occupied_m2,
            "unknown_m2": unknown_m2,
            "floor_x_m": [min_x, max_x],
            "floor_y_m": [min_y, max_y],
        }
        print(json.dumps(summary))
        return
    x, y, yaw = floor_map.origin
    print(f"image     {columns} x {rows} pixels of {floor_map.resolution_m:g} m")
    print(f"origin    x {x:g} m, y {y:g} m, yaw {yaw:g} rad")
    print(f"free      {free_m2:.1f} m², in x {min_x:g} to {max_x:g} m, y {min_y:g} to {max_y:g} m")
    print(f"occupied  {occupied_m2:.1f} m²")
    print(f"unknown   {unknown_m2:.1f} m²")
