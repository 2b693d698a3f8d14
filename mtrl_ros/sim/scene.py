"""A room's true geometry at one instant: distances, traction and ray casting.

Kernels that call each other share this file, since Numba's cache checks only a kernel's own file.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.sim.objects import Box, WorldObject

BUMPER_TRAVEL_M = 0.002
ZONE_COUNT = 5
ZONE_RAD = math.pi / ZONE_COUNT
ZONE_BEARINGS_RAD = [(zone - ZONE_COUNT // 2) * ZONE_RAD for zone in range(ZONE_COUNT)]
_NO_SHIFTS = np.empty((3, 0))


class WallField(NamedTuple):
    """A distance field of an occupancy map: from each cell's centre to the nearest solid."""

    distance_m: Floats  # negative in solid cells, which line the border
    transform: Floats  # the corner's x and y, the cosine and sine of its yaw, and the cell size

    @classmethod
    def from_map(cls, walls: OccupancyMap | None) -> "WallField":
        """Return the distance field of `walls`; an empty field if it is None."""
        if walls is None:
            return cls(np.empty((0, 0), np.float32), np.ones(5))
        floor = walls.crop(walls.cells == FREE)
        cell_m = floor.resolution_m
        x, y, yaw = floor.origin.compose(Pose(-cell_m, -cell_m))
        cells = ndimage.distance_transform_edt(np.pad(floor.cells == FREE, 1))
        distance_m = ((cells - 0.5) * cell_m).astype(np.float32)
        return cls(distance_m, np.array([x, y, math.cos(yaw), math.sin(yaw), cell_m]))


class Scene:
    """World objects and a map's walls, packed into arrays for the kernels."""

    def __init__(self, objects: Iterable[WorldObject], walls: WallField) -> None:
        self.objects, self.walls = tuple(objects), walls
        self._tall, self._solid = self._pack_shapes("tall"), self._pack_shapes("tall", "low")
        self._low = self._pack_shapes("low")
        self._slow, self._cliffs = self._pack_shapes("slow"), self._pack_shapes("cliff")
        self.has_cliffs = len(self._cliffs) > 0
        self.timed_objects = frozenset(obj for obj in self.objects if obj.during)

    def with_objects(self, *objects: WorldObject) -> "Scene":
        return Scene((*self.objects, *objects), self.walls)

    def without_object(self, obj: WorldObject) -> "Scene":
        return Scene((other for other in self.objects if other != obj), self.walls)

    def _pack_shapes(self, *kinds: str) -> Floats:
        """Return rows of x, y, half width, half height, cosine, sine, radius and speed."""
        rows = []
        for obj in self.objects:
            if obj.kind in kinds:
                shape = obj.shape
                if isinstance(shape, Box):
                    rotation = math.cos(shape.yaw), math.sin(shape.yaw)
                    geometry = (shape.width / 2, shape.height / 2, *rotation, 0.0)
                else:
                    geometry = (0.0, 0.0, 1.0, 0.0, shape.radius)
                speed = 0.0 if obj.kind == "cliff" else obj.speed
                rows.append((shape.x, shape.y, *geometry, speed))
        return np.array(rows, np.float64).reshape(-1, 8)

    def compute_clearance_m(self, points: Floats, *, tall_only: bool = False) -> Floats:
        """Return the signed distance from each of `points` (n, 2) to the nearest solid.

        It is negative inside a solid. With `tall_only`, low objects are ignored.
        """
        shapes = self._tall if tall_only else self._solid
        return _compute_clearances(shapes, *self.walls, np.ascontiguousarray(points, np.float64))

    def compute_clearance_grid(self, window: GridWindow, max_m: float) -> Floats:
        """Return each cell's distance in `window` to the nearest solid or cliff, up to `max_m`."""
        shapes = np.vstack((self._solid, self._cliffs))
        return _compute_clearance_grid(shapes, *self.walls, *window.compute_axes(), max_m)

    def get_traction(self, x: float, y: float) -> float:
        """Return the fraction of the commanded speed that the floor delivers at (`x`, `y`)."""
        return _compute_traction(self._slow, x, y)

    def sum_inverse_traction(self, window: GridWindow, cells: Mask) -> float:
        """Return the sum of 1 / traction over the mask `cells` of `window`."""
        return _sum_inverse_traction(self._slow, *window.compute_axes(), cells)

    def is_over_cliff(self, x: float, y: float) -> bool:
        return self.has_cliffs and _compute_traction(self._cliffs, x, y) == 0

    def compute_free_fraction(
        self, x: float, y: float, dx: float, dy: float, radius_m: float
    ) -> float:
        """Return the collision-free fraction of a short move (`dx`, `dy`) from (`x`, `y`).

        The body is a disc of `radius_m`.
        """
        return _compute_free_fraction(self._solid, *self.walls, x, y, dx, dy, radius_m)

    def find_pressed_zones(self, pose: Pose, radius_m: float) -> Mask:
        """Return which bumper zones, right to left, of a disc of `radius_m` at `pose` touch."""
        return _find_pressed_zones(self._solid, *self.walls, *pose, radius_m)

    def cast_lidar_rays(
        self,
        sensor_pose: Pose,
        step_rad: float,
        beam_count: int,
        limit_m: float,
        shifts: Floats | None = None,
    ) -> Floats:
        """Return the range in metres of each beam to a tall solid, or inf if it hits none.

        Args:
            sensor_pose: The origin, and the heading of the first beam.
            step_rad: The angle between beams, which span the full circle.
            beam_count: The number of beams.
            limit_m: The distance beyond which solids may be ignored.
            shifts: For a moving sensor, each beam's offset (3, beam_count) in x, y and yaw.
        """
        shifts = _NO_SHIFTS if shifts is None else shifts
        return _cast_lidar_rays(
            self._tall, *self.walls, *sensor_pose, step_rad, beam_count, limit_m, shifts
        )

    def cast_camera_rays(
        self, sensor_pose: Pose, height_m: float, rays: Floats, limit_m: float, low_m: float
    ) -> Floats:
        """Return the multiple of each ray at which it hits the floor or a solid.

        Args:
            sensor_pose: The camera's planar pose.
            height_m: The camera's height.
            rays: Directions (n, 3) in the world frame, all ahead of the camera.
            limit_m: The depth beyond which solids may be ignored.
            low_m: The height of low objects. All other solids are infinitely tall.
        """
        shapes, tops_m = np.vstack((self._tall, self._low)), [math.inf, low_m]
        tops = np.repeat(tops_m, (len(self._tall), len(self._low)))
        return _cast_camera_rays(shapes, tops, *self.walls, *sensor_pose, height_m, rays, limit_m)


@kernel
def _distance_to_shape(shapes: Floats, i: int, x: float, y: float) -> float:
    dx, dy, cos, sin = x - shapes[i, 0], y - shapes[i, 1], shapes[i, 4], shapes[i, 5]
    u, v = abs(dx * cos + dy * sin) - shapes[i, 2], abs(dy * cos - dx * sin) - shapes[i, 3]
    return float((math.sqrt(u * u + v * v) if u > 0 and v > 0 else max(u, v)) - shapes[i, 6])


@kernel
def _to_cell_coordinates(transform: Floats, x: float, y: float) -> tuple[float, float]:
    dx, dy = (x - transform[0]) / transform[4], (y - transform[1]) / transform[4]
    return dx * transform[2] + dy * transform[3], dy * transform[2] - dx * transform[3]


@kernel
def _distance_to_walls(field: Floats, transform: Floats, x: float, y: float) -> float:
    if field.size == 0:
        return math.inf
    u, v = _to_cell_coordinates(transform, x, y)
    if not (0.5 <= u < field.shape[1] - 0.5 and 0.5 <= v < field.shape[0] - 0.5):
        return -1.0
    column, row = int(u - 0.5), int(v - 0.5)
    a, b = u - 0.5 - column, v - 0.5 - row
    below = (1 - a) * field[row, column] + a * field[row, column + 1]
    above = (1 - a) * field[row + 1, column] + a * field[row + 1, column + 1]
    return float((1 - b) * below + b * above)


@kernel
def _distance_to_solid(
    shapes: Floats, field: Floats, transform: Floats, i: int, x: float, y: float
) -> float:
    """Return the distance to shape `i`, or to the walls if `i` is `len(shapes)`."""
    return (
        _distance_to_shape(shapes, i, x, y)
        if i < len(shapes)
        else _distance_to_walls(field, transform, x, y)
    )


@kernel
def _compute_clearances(shapes: Floats, field: Floats, transform: Floats, points: Floats) -> Floats:
    nearest = np.empty(len(points))
    for k in range(len(points)):
        x, y = points[k, 0], points[k, 1]
        min_distance = _distance_to_walls(field, transform, x, y)
        for i in range(len(shapes)):
            min_distance = min(min_distance, _distance_to_shape(shapes, i, x, y))
        nearest[k] = min_distance
    return nearest


@kernel
def _compute_clearance_grid(
    shapes: Floats, field: Floats, transform: Floats, xs: Floats, ys: Floats, max_m: float
) -> Floats:
    clearance = np.empty((len(ys), len(xs)), np.float32)
    for row in range(len(ys)):
        for column in range(len(xs)):
            clearance[row, column] = min(
                max_m, _distance_to_walls(field, transform, xs[column], ys[row])
            )
        for i in range(len(shapes)):
            column = 0
            while column < len(xs):  # Skips the cells that are too far from this shape.
                distance = _distance_to_shape(shapes, i, xs[column], ys[row])
                clearance[row, column] = min(clearance[row, column], distance)
                column += max(1, int((max(distance, max_m) - max_m) / (xs[1] - xs[0])))
    return clearance


@kernel
def _compute_traction(patches: Floats, x: float, y: float) -> float:
    fraction = 1.0
    for i in range(len(patches)):
        if _distance_to_shape(patches, i, x, y) < 0:
            fraction = min(fraction, patches[i, 7])
    return fraction


@kernel
def _sum_inverse_traction(patches: Floats, xs: Floats, ys: Floats, cells: Mask) -> float:
    total = 0.0
    for row in range(len(ys)):
        for column in range(len(xs)):
            if cells[row, column]:
                total += 1 / _compute_traction(patches, xs[column], ys[row])
    return total


@kernel
def _compute_free_fraction(
    shapes: Floats,
    field: Floats,
    transform: Floats,
    x: float,
    y: float,
    dx: float,
    dy: float,
    radius_m: float,
) -> float:
    fraction = 1.0
    for i in range(len(shapes) + 1):
        distance = _distance_to_solid(shapes, field, transform, i, x, y)
        if distance > radius_m + abs(dx) + abs(dy):
            continue
        # The body may move away from a solid that already overlaps it, such as a person.
        min_distance = min(distance, radius_m) - 1e-10
        free, blocked = 0.0, math.inf
        for iteration in range(24):  # Four steps to find a contact, then bisection.
            probe = fraction * (iteration + 1) / 4 if blocked == math.inf else (free + blocked) / 2
            if (
                _distance_to_solid(shapes, field, transform, i, x + probe * dx, y + probe * dy)
                < min_distance
            ):
                blocked = probe
            else:
                free = probe
            if free == fraction:
                break
        fraction = free
    return fraction


@kernel
def _find_pressed_zones(
    shapes: Floats,
    field: Floats,
    transform: Floats,
    x: float,
    y: float,
    yaw: float,
    radius_m: float,
) -> Mask:
    pressed = np.zeros(ZONE_COUNT, np.bool_)
    dx, dy = 1e-5 * math.cos(yaw), 1e-5 * math.sin(yaw)
    for i in range(len(shapes) + 1):
        distance = _distance_to_solid(shapes, field, transform, i, x, y)
        if distance < radius_m + BUMPER_TRAVEL_M:
            ahead = distance - _distance_to_solid(shapes, field, transform, i, x + dx, y + dy)
            left = distance - _distance_to_solid(shapes, field, transform, i, x - dy, y + dx)
            bearing = math.atan2(left, ahead)
            if abs(bearing) < math.pi / 2 + 0.02:
                pressed[min(ZONE_COUNT - 1, max(0, int(bearing / ZONE_RAD + ZONE_COUNT / 2)))] = (
                    True
                )
    return pressed


@kernel
def _cast_ray_at_shape(shapes: Floats, i: int, x: float, y: float, dx: float, dy: float) -> float:
    x, y, cos, sin = x - shapes[i, 0], y - shapes[i, 1], shapes[i, 4], shapes[i, 5]
    if shapes[i, 6] > 0:
        along = -(x * dx + y * dy)
        discriminant = shapes[i, 6] ** 2 - (x * x + y * y - along * along)
        if discriminant < 0:
            return math.inf
        enter, leave = along - math.sqrt(discriminant), along + math.sqrt(discriminant)
    else:
        per_u, per_v = 1 / (dx * cos + dy * sin + 1e-300), 1 / (dy * cos - dx * sin + 1e-300)
        mid_u, mid_v = -(x * cos + y * sin) * per_u, -(y * cos - x * sin) * per_v
        half_u, half_v = shapes[i, 2] * abs(per_u), shapes[i, 3] * abs(per_v)
        enter, leave = max(mid_u - half_u, mid_v - half_v), min(mid_u + half_u, mid_v + half_v)
    return max(float(enter), 0.0) if leave >= max(enter, 0.0) else math.inf


@kernel
def _cast_ray_at_walls(
    field: Floats, transform: Floats, x: float, y: float, dx: float, dy: float, limit_m: float
) -> float:
    u, v = _to_cell_coordinates(transform, x, y)
    du, dv = dx * transform[2] + dy * transform[3], dy * transform[2] - dx * transform[3]
    per_u, per_v, per_m = 1 / (abs(du) + 1e-300), 1 / (abs(dv) + 1e-300), 1 / transform[4]
    along = 0.0
    while along < limit_m * per_m:
        a, b = u + along * du, v + along * dv
        column, row = int(a), int(b)
        if not (0 <= row < field.shape[0] and 0 <= column < field.shape[1]):
            return float(along / per_m)
        clearance = field[row, column] * per_m
        if clearance < 0:
            return float(along / per_m)
        if clearance > 1.9:  # both the ray and the wall may be off their cells' centres
            along += clearance - 0.92
        else:
            to_side = (column + 1 - a if du >= 0 else a - column) * per_u
            to_end = (row + 1 - b if dv >= 0 else b - row) * per_v
            along += min(to_side, to_end) + 1e-6
    return math.inf


@kernel
def _cast_camera_rays(
    shapes: Floats,
    tops_m: Floats,
    field: Floats,
    transform: Floats,
    x: float,
    y: float,
    yaw: float,
    z: float,
    rays: Floats,
    limit_m: float,
) -> Floats:
    sizes = np.hypot(shapes[:, 2], shapes[:, 3]) + shapes[:, 6]
    xs, ys = shapes[:, 0] - x, shapes[:, 1] - y
    ahead = xs * math.cos(yaw) + ys * math.sin(yaw)
    in_view = np.flatnonzero((ahead > -sizes) & (np.hypot(xs, ys) < 2 * limit_m + sizes))
    depths = np.empty(len(rays))
    for k in range(len(rays)):
        horizontal = math.sqrt(rays[k, 0] ** 2 + rays[k, 1] ** 2) + 1e-12
        dx, dy, slope = rays[k, 0] / horizontal, rays[k, 1] / horizontal, -rays[k, 2] / horizontal
        reach = z / slope if slope > 0 else math.inf
        if field.size:
            reach = min(
                reach, _cast_ray_at_walls(field, transform, x, y, dx, dy, limit_m * horizontal)
            )
        for i in in_view:
            if abs(xs[i] * dy - ys[i] * dx) > sizes[i]:
                continue
            start = 0.0  # from where the ray is below the shape's top
            if z > tops_m[i]:
                start = (z - tops_m[i]) / slope if slope > 0 else math.inf
            if start < reach:
                hit = start + _cast_ray_at_shape(
                    shapes, int(i), x + start * dx, y + start * dy, dx, dy
                )
                if hit < reach and z - slope * hit <= tops_m[i] + 1e-9:
                    reach = hit
        depths[k] = reach / horizontal
    return depths


@kernel
def _cast_lidar_rays(
    shapes: Floats,
    field: Floats,
    transform: Floats,
    x: float,
    y: float,
    yaw: float,
    step_rad: float,
    beam_count: int,
    limit_m: float,
    shifts: Floats,
) -> Floats:
    ranges, dx, dy = np.full(beam_count, np.inf), np.empty(beam_count), np.empty(beam_count)
    xs, ys, moved_m, turned_rad = np.full(beam_count, x), np.full(beam_count, y), 0.0, 0.0
    for k in range(beam_count):
        angle = yaw + k * step_rad
        if shifts.size:
            xs[k], ys[k], angle = x + shifts[0, k], y + shifts[1, k], angle + shifts[2, k]
            moved_m = max(moved_m, abs(shifts[0, k]) + abs(shifts[1, k]))
            turned_rad = max(turned_rad, abs(shifts[2, k]))
        dx[k], dy[k] = math.cos(angle), math.sin(angle)
        if field.size:
            ranges[k] = _cast_ray_at_walls(field, transform, xs[k], ys[k], dx[k], dy[k], limit_m)
    for i in range(len(shapes)):
        nearest = _distance_to_shape(shapes, i, x, y) - moved_m
        if nearest > limit_m:
            continue
        # Only beams that can meet the circle round the shape are tried.
        size = math.hypot(shapes[i, 2], shapes[i, 3]) + shapes[i, 6] + moved_m
        distance = math.hypot(shapes[i, 0] - x, shapes[i, 1] - y)
        spread = (math.asin(size / distance) + turned_rad if distance > size else math.pi) / abs(
            step_rad
        )
        middle = (math.atan2(shapes[i, 1] - y, shapes[i, 0] - x) - yaw) / step_rad
        k = math.floor(middle - spread) % beam_count
        for _ in range(int(2 * spread) + 2):
            if ranges[k] > nearest:
                ranges[k] = min(
                    ranges[k], _cast_ray_at_shape(shapes, i, xs[k], ys[k], dx[k], dy[k])
                )
            k = k + 1 if k + 1 < beam_count else 0
    return ranges
