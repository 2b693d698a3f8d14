"""A minimal TF buffer for a robot on a flat floor, since tf2_ros is not always installed."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.localisation.pose_buffer import PoseBuffer
from mtrl_ros.sensors.conversions import (
    is_plausible,
    quaternion_to_yaw,
    stamp_to_seconds,
    to_matrix,
)

_MAX_DEPTH = 32  # a faulty tree may have a loop


class PlanarTransform(NamedTuple):
    """A frame's 2D pose in its parent. An upside-down frame has its y axis and angles negated."""

    pose: Pose = Pose()
    upside_down: bool = False

    @classmethod
    def from_message(cls, transform: Any) -> "PlanarTransform":
        """Project the 3D Transform message `transform` onto the floor plane."""
        translation, q = transform.translation, transform.rotation
        return cls(
            Pose(translation.x, translation.y, quaternion_to_yaw(q)),
            math.hypot(q.x, q.y) > math.hypot(q.z, q.w),
        )

    def compose(self, local: "PlanarTransform") -> "PlanarTransform":
        """Transform `local` from this frame into the parent frame."""
        pose = self.pose.compose(self._mirror_if_inverted(local.pose))
        return PlanarTransform(pose, self.upside_down != local.upside_down)

    def inverse(self) -> "PlanarTransform":
        return PlanarTransform(self._mirror_if_inverted(self.pose.inverse()), self.upside_down)

    def _mirror_if_inverted(self, pose: Pose) -> Pose:
        return Pose(pose.x, -pose.y, -pose.yaw) if self.upside_down else pose


class TransformLink:
    """The transform from `child` to `parent` over the last few seconds."""

    def __init__(self, parent: str, child: str, static: bool) -> None:
        self.parent, self.child, self.static = parent, child, static
        self.upside_down, self.poses = False, PoseBuffer()
        self.latest: Any = None  # The latest 3D Transform message.


class TransformBuffer:
    """The TF tree. Once the robot's namespaced `tf` is received, the global `/tf` is ignored."""

    def __init__(self, on_link: Callable[[TransformLink], None] = lambda _: None) -> None:
        self._links: dict[str, TransformLink] = {}
        self._on_link, self._has_namespaced_tf = on_link, False

    def find_chains(
        self, target: str, source: str
    ) -> tuple[list[TransformLink], list[TransformLink]] | None:
        """Return the links from `source` and from `target` up to their common ancestor, or None."""
        source_chain, target_chain = (
            self._get_links_to_root(source),
            self._get_links_to_root(target),
        )
        roots = [
            links[-1].parent if links else frame.lstrip("/")
            for links, frame in ((source_chain, source), (target_chain, target))
        ]
        if roots[0] != roots[1]:
            return None
        while source_chain and target_chain and source_chain[-1] is target_chain[-1]:
            del source_chain[-1], target_chain[-1]
        return source_chain, target_chain

    def find_dynamic_links(self, target: str, source: str) -> list[TransformLink] | None:
        """Return the non-static links between `source` and `target`, or None if unconnected."""
        path = self.find_chains(target, source)
        return path and [link for link in (*path[0], *path[1]) if not link.static]

    def lookup_transform(
        self, target: str, source: str, time_s: float = math.inf
    ) -> PlanarTransform | None:
        """Return the pose of `source` in `target` at `time_s` (default: latest), or None."""
        path = self.find_chains(target, source)
        if path is None:
            return None
        source_in_root, target_in_root = (_compose_links(links, time_s) for links in path)
        return target_in_root.inverse().compose(source_in_root)

    def lookup_matrix(self, target: str, source: str) -> Floats | None:
        """Return the latest 3D pose of `source` in `target` as a matrix (4, 4), or None."""
        path = self.find_chains(target, source)
        if path is None:
            return None
        source_in_root, target_in_root = (
            reduce(np.matmul, (to_matrix(link.latest) for link in reversed(links)), np.eye(4))
            for links in path
        )
        return np.asarray(np.linalg.solve(target_in_root, source_in_root))

    def _get_links_to_root(self, frame: str) -> list[TransformLink]:
        links: list[TransformLink] = []
        link = self._links.get(frame.lstrip("/"))
        while link and len(links) < _MAX_DEPTH:
            links.append(link)
            link = self._links.get(link.parent)
        return links

    def on_message(self, message: Any, *, static: bool, is_namespaced: bool = False) -> bool:
        """Store the TFMessage `message`. Return False if it is ignored as another robot's.

        `static` marks a message from `tf_static`, and `is_namespaced` one from the robot's `tf`.
        """
        if self._has_namespaced_tf and not (is_namespaced or static):
            return False
        self._has_namespaced_tf |= is_namespaced and not static
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            transform = PlanarTransform.from_message(stamped.transform)
            if parent == child or not is_plausible(
                *transform.pose, stamped.transform.translation.z
            ):
                continue
            link = self._links.get(child)
            if link is None or static or (link.parent, link.static) != (parent, static):
                link = self._links[child] = TransformLink(parent, child, static)
            link.upside_down, link.latest = transform.upside_down, stamped.transform
            link.poses.add_pose(stamp_to_seconds(stamped.header.stamp), transform.pose)
            if not static:
                self._on_link(link)
        return True


def _compose_links(links: list[TransformLink], time_s: float) -> PlanarTransform:
    transform = PlanarTransform()
    for link in links:
        transform = PlanarTransform(link.poses.get_pose(time_s), link.upside_down).compose(
            transform
        )
    return transform
