"""mtrl areas: segment a map into areas, and create or update an areas file."""

import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import parse_number, read_yaml

if TYPE_CHECKING:
    from mtrl_ros.common.geometry import Pose
    from mtrl_ros.common.occupancy import OccupancyMap
    from mtrl_ros.common.records.area import Area


def register_commands(app: typer.Typer) -> None:
    """Add the command `areas` to `app`."""
    app.command("areas")(segment_map)


def segment_map(
    map_file: Annotated[Path, typer.Argument(metavar="MAP", help="A Nav2 map's YAML file.")],
    out: Annotated[Path, typer.Option(help="The areas file to write. Existing areas are kept.")],
    labels: Annotated[
        Optional[Path],
        typer.Option(help="Also write a PNG with each free pixel's area number."),
    ] = None,
    old_map: Annotated[
        Optional[Path],
        typer.Option(help="The map of the existing areas. Default: the copy beside --out."),
    ] = None,
    turn: Annotated[
        Optional[float],
        typer.Option(metavar="DEGREES", help="The new map's approximate anticlockwise rotation."),
    ] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Discard the areas in --out.")] = False,
) -> None:
    """Divide a map into rooms and corridors, and write them to a file that you can edit."""
    from mtrl_ros.mapping.areas import storage
    from mtrl_ros.mapping.areas.finding import find_areas
    from mtrl_ros.mapping.areas.labels import label_floor, write_labels
    from mtrl_ros.mapping.map_files import load_map

    floor_map = load_map(map_file)
    existing = storage.load_saved_areas(out)
    if labels:
        check_image_path(labels, map_file, out, storage.get_picture_path(out))
    if old_map and not existing:
        raise MtrlError(f"--old-map carries over the areas in --out, but {out} has none")
    previous_map = None
    if afresh:
        existing = ()
    elif existing and (
        previous_map := load_map(old_map) if old_map else storage.load_saved_map(out)
    ):
        existing, previous_map = _transfer_areas(existing, previous_map, floor_map, turn)
    elif existing:
        print(f"No map lies beside {out}, so its areas are taken to be in this map's frame.")
    areas = find_areas(floor_map, existing, previous_map)
    backup = storage.save_areas(out, areas, floor_map)
    label_image = label_floor(floor_map, areas)
    if labels:
        write_labels(labels, label_image)
    print(f"{out}: {len(existing)} areas kept, {len(areas) - len(existing)} found.")
    present_labels = set(label_image[label_image > 0].tolist())
    if empty_areas := [
        area.name for label, area in enumerate(areas, 1) if label not in present_labels
    ]:
        print(f"No floor on this map: {', '.join(empty_areas)}")
    if backup:
        print(f"The file as it was: {backup}")
    print(f"Picture: {storage.get_picture_path(out)}")
    print(f"Edit the names, then give them to the robots: mtrl area load {out} --room ROOM")


def check_image_path(path: Path, map_file: Path | None, *other_paths: Path) -> None:
    """Raise MtrlError unless `path` ends in .png and is safe to overwrite.

    It must not be `map_file`, that map's image, or one of `other_paths`.
    """
    protected = list(other_paths)
    if map_file:
        image = PureWindowsPath(read_yaml(map_file)["image"])
        protected += [map_file, map_file.parent / image.as_posix(), map_file.parent / image.name]
    if path.resolve() in [file.resolve() for file in protected]:
        raise MtrlError(f"{path} is the map or another of this command's files; choose a new name")
    if path.suffix.lower() != ".png":
        raise MtrlError(f"{path}: the image's name must end in .png")


def _transfer_areas(
    areas: Sequence["Area"],
    old_map: "OccupancyMap",
    new_map: "OccupancyMap",
    turn_deg: float | None,
) -> tuple[tuple["Area", ...], "OccupancyMap | None"]:
    """Align `old_map` with `new_map`, and return `areas` and `old_map` in the new frame.

    `turn_deg` is a hint of the rotation. If the alignment fails, return no areas if the user has
    edited none, or else raise MtrlError.
    """
    from dataclasses import replace

    from mtrl_ros.common.geometry import Pose
    from mtrl_ros.mapping.areas.finding import is_unedited
    from mtrl_ros.mapping.areas.map_alignment import AmbiguousMapError, align_maps, transform_areas

    turn_rad = (
        None if turn_deg is None else math.radians(parse_number(turn_deg, "--turn", -360, 360))
    )
    try:
        transform = align_maps(old_map, new_map, turn_rad)
    except MtrlError as error:
        if all(map(is_unedited, areas)):
            print(f"Starting again, as no area has a name or a rule, and {error}.")
            return (), None
        remedy = (
            "choose with --turn" if isinstance(error, AmbiguousMapError) else "use another --out"
        )
        raise MtrlError(
            f"the file's areas cannot be carried over to this map: {error}. "
            f"Nothing was changed; {remedy}, or start again with --afresh"
        ) from error
    transform = _correct_shift(transform, old_map, new_map)
    if transform == Pose():
        return tuple(areas), old_map
    print(
        f"The map's frame has moved: the areas were turned by {math.degrees(transform.yaw):.1f}° "
        f"and shifted by ({transform.x:.2f}, {transform.y:.2f}) m. Check the picture."
    )
    return transform_areas(areas, transform), replace(
        old_map, origin=transform.compose(old_map.origin)
    )


def _correct_shift(frame: "Pose", old: "OccupancyMap", new: "OccupancyMap") -> "Pose":
    """Return `frame`, the pose of `old` in `new`, with any shift that the check before a job finds.

    `align_maps` weighs all walls alike, so it misses a shift along a long corridor.
    """
    from dataclasses import replace

    from mtrl_ros.common.geometry import Pose, wrap_angle
    from mtrl_ros.mapping.registration import register_maps
    from mtrl_ros.memory.matching import rasterise_map

    reference, raster = (
        rasterise_map(replace(old, origin=frame.compose(old.origin))),
        rasterise_map(new),
    )
    change = reference and raster and register_maps(reference, raster).frame_change
    # `align_maps` has already chosen among the symmetries of the place.
    if not change or change.is_mirrored or abs(wrap_angle(change.yaw_rad)) > math.pi / 4:
        return frame
    return Pose(change.shift_m.real, change.shift_m.imag, change.yaw_rad).compose(frame)
