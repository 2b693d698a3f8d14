"""What a bump means.

A bump tells little: something touches one bumper zone. The rest is inference, so that one object
costs few bumps. It is something that the lidar sees, or part of a remembered outline, or the foot
of a post, or a low object.
"""

import math

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.trail import Trail
from mtrl_ros.mapping.cells import HIT_WEIGHT, LOW_OBSTACLE, PASSED, downsample_any
from mtrl_ros.mapping.contact.furniture_feet import FurnitureFeet
from mtrl_ros.mapping.contact.known_outlines import KnownOutlines
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.contact.low_objects import LowObjects
from mtrl_ros.mapping.contact.posts import Posts
from mtrl_ros.mapping.contact.trust import AreaSizes
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.sharing.loans import Loans
from mtrl_ros.mapping.update import CELL_M, CLIFF_RADIUS_M, FADED_COST

_HALF_FRONT_RAD = math.radians(75)  # a stall presses no zone, so its cause may be anywhere ahead
_TRAIL_STEP_M = 0.06  # a third of the body's radius; finer only slows the fitting of shapes
_SAME_TOUCH_M = 0.02  # within the pose's error


class Touch:
    """Puts each bump down to a cause, and adds what to avoid to the `ContactLayer`."""

    def __init__(
        self, robot: Robot, contacts: ContactLayer, priors: Priors, sizes: AreaSizes
    ) -> None:
        self._radius_m, self._contacts = robot.radius_m, contacts
        self._half_zone_rad = math.radians(robot.bumper_zone_deg / 2)
        self._objects = LowObjects(robot.radius_m, contacts, priors, sizes)
        self._posts = Posts(contacts)
        self._feet = FurnitureFeet(robot.radius_m, contacts, self._posts, priors, sizes)
        self._outlines = KnownOutlines(robot, contacts, priors.outlines, sizes)
        self._loans = Loans(robot, contacts, priors, sizes, self._feet, self._outlines)
        # Where the body fitted; never broken.
        self._trail = Trail(_TRAIL_STEP_M, max_step_m=math.inf)
        self._touches: list[tuple[float, float, float]] = []  # x, y and bearing
        if priors.cliff:
            area = contacts.window.intersection(priors.cliff.window.resample(CELL_M))
            contacts.put("cliffs", area, priors.cliff.sample_window(area) == 1, math.inf)

    def moved_to(self, pose: Pose) -> None:
        self._trail.add_pose(pose)

    def look(self, pose: Pose, time_s: float) -> None:
        """Look for furniture feet and an area's layout, and let touches fade. Call every second."""
        self._contacts.fade(time_s)
        here = np.array(pose[:2])
        self._loans.look(here, self._trail)
        self._feet.look(here, self._posts.look(here))
        self._outlines.look(self._posts.seen)

    def bump(self, pose: Pose, bump: Bump) -> None:
        bearing = math.atan2(bump.y, bump.x)
        if bump.cliff:
            beyond = Pose(bump.x, bump.y, bearing).compose(Pose(CLIFF_RADIUS_M))
            centre = np.array(pose.compose(beyond)[:2])
            self._contacts.put_disc(tuple(centre.round(1)), centre, CLIFF_RADIUS_M, math.inf)
        else:
            self._touch(
                pose, pose.yaw + bearing, _HALF_FRONT_RAD if bump.stall else self._half_zone_rad
            )
            self._contacts.refresh(np.array(pose[:2]), bump.time_s)

    def observations(self) -> Observations:
        flags, window = self._contacts.cells.flags, self._contacts.window.coarsen(2)
        passed = downsample_any(flags & PASSED > 0, 2)
        touched = np.where(passed, np.float32(0), np.float32(np.nan))
        drop = (flags & LOW_OBSTACLE > 0) & np.isinf(self._contacts.cost)
        cliff = np.where(downsample_any(drop, 2), np.float32(1), touched)
        low = np.where(
            downsample_any(self._contacts.own() & ~drop, 2) & ~passed, np.float32(1), touched
        )
        for point in self._objects.touched:
            touched[window.get_slices(window.crop_to_points(point[None], 0.0))] = 1
        objects = self._objects.learned(self._trail.get_points())
        return Observations(
            low=Raster(window, low),
            touched=Raster(window, touched),
            cliff=Raster(window, cliff) if drop.any() else None,
            base=self._feet.observed(),
            objects=tuple(objects),
            outlines=self._outlines.learned(self._trail.get_points()),
        )

    def _touch(self, pose: Pose, bearing: float, half_zone: float) -> None:
        is_repeated = any(  # a bumper repeats itself while it is pressed
            math.dist(pose[:2], (x, y)) < _SAME_TOUCH_M and math.cos(bearing - earlier) > 0.9
            for x, y, earlier in self._touches
        )
        if is_repeated:
            return
        self._touches.append((pose.x, pose.y, bearing))
        here = np.array(pose[:2])
        area = GridWindow.from_points(here[None], CELL_M, self._radius_m + 2 * CELL_M)
        offsets = (area.compute_all_centres() - here) @ (1, 1j) * np.exp(-1j * bearing)
        beyond_m = np.abs(offsets) - self._radius_m
        zone = (np.abs(np.angle(offsets)) <= self._half_zone_rad) & (beyond_m > -CELL_M / 4)
        zone &= beyond_m < CELL_M * 1.25
        hits = Raster(self._contacts.window, self._contacts.cells.hits[..., HIT_WEIGHT])
        if (hits.sample_window(area, 0.0)[zone] > 1).any():
            return  # a person, say: the lidar will also see them go
        touch = np.array([pose.x, pose.y, bearing, half_zone])
        is_known = self._outlines.explain(touch)
        if not is_known and self._feet.explain(touch):
            return
        self._contacts.unpass(area, zone)  # a pet may lie where the robot has been
        self._contacts.put(len(self._touches), area, zone, FADED_COST)
        self._outlines.note(touch)
        if not is_known:
            self._objects.touch(touch, self._trail.get_points())
