"""What is remembered of a low object: its shape, how it wanders, and how often it is there."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.learning.persistence import DECAY

PARAMETERS = 6  # of a shape
X, Y, HALF_LENGTH, HALF_WIDTH, YAW, ROUNDNESS = range(PARAMETERS)
ROW_LENGTH = PARAMETERS + PARAMETERS**2 + 7  # see `Habit.row`
_POSE = [X, Y, YAW]  # those that change from day to day
# About the pose's error; it also keeps a covariance invertible.
_LEAST_DOUBT = np.diag(np.array([0.006, 0.006, 0.006, 0.006, 0.01, 0.05]) ** 2)
# The variance of x, y and yaw that a push adds: about twice the first wander.
_PUSH = np.array([0.12, 0.12, 0.15]) ** 2
_LEARNING_RATE = 0.3  # of the wander, which so follows about the last three sessions
# A thing that keeps its place is an outline after two sessions, and is then seldom found as a
# shape. One that is found more often, and strays this far, does move about.
_WANDERER_FOUND, _WANDERER_M = 3, 0.08


class Check(IntEnum):
    """How the running job has counted an object. A job counts each once, over all its stages."""

    PENDING = 0  # no stage has ended yet
    NOT_MET = 1  # it was neither touched nor ruled out, and has aged by a session
    FOUND = 2
    GONE = 3


class Gaussian(NamedTuple):
    """A distribution of shapes: a mean (6,) and a covariance (6, 6)."""

    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, shapes: Floats) -> "Gaussian":
        return cls(shapes.mean(axis=0), np.cov(shapes.T) + _LEAST_DOUBT)


@dataclass(frozen=True)
class Habit:
    """One low object over the sessions."""

    usual: Gaussian  # its shape in its usual place, as well as that is known
    wander: Floats  # the variance of its x, y and yaw from day to day
    found: float  # sessions that touched it, the recent ones counting most
    gone: float  # likewise, sessions that drove over its place
    age: int  # sessions since either
    trusted: bool = False  # it is avoided today without being felt for
    check: Check = Check.PENDING

    @property
    def is_new(self) -> bool:
        """Whether the running job is the first to have found it."""
        return self.check is Check.FOUND and self.found + self.gone <= 1

    @property
    def wanders(self) -> bool:
        return self.found > _WANDERER_FOUND and bool(self.wander[:2].sum() > _WANDERER_M**2)

    def away_m(self, points: Floats) -> Floats:
        """How far points (…, 2) are outside the box round its usual shape; negative within it."""
        mean = self.usual.mean
        offsets = Pose(*mean[_POSE]).inverse().transform_points(points)
        return np.asarray((np.abs(offsets) - mean[[HALF_LENGTH, HALF_WIDTH]]).max(axis=-1))

    def row(self) -> Floats:
        """As stored: mean (6), covariance (36), wander (3), found, gone, age and trusted."""
        mean, covariance = self.usual
        return np.r_[
            mean, covariance.ravel(), self.wander, self.found, self.gone, self.age, self.trusted
        ]

    @classmethod
    def from_row(cls, row: Floats, check: Check = Check.PENDING) -> "Habit":
        mean, rest = np.split(row.astype(float), [PARAMETERS])
        usual = Gaussian(mean, rest[: PARAMETERS**2].reshape(PARAMETERS, PARAMETERS))
        return cls(usual, rest[-7:-4], rest[-4], rest[-3], int(rest[-2]), bool(rest[-1]), check)

    def today(self) -> Gaussian:
        covariance = self.usual.covariance.copy()
        covariance[_POSE, _POSE] += self.wander
        return Gaussian(self.usual.mean, covariance)

    def pushed(self) -> "Habit":
        return replace(self, wander=self.wander + _PUSH)

    def checked(self, there: bool) -> "Habit":
        """Count the object as found or gone. Within one job, a touch outranks all else."""
        if self.check is Check.FOUND or (self.check is Check.GONE and not there):
            return self
        if self.check is Check.GONE:
            found, gone = self.found + 1, max(self.gone - 1, 0.0)
        else:
            found, gone = self.found * DECAY + there, self.gone * DECAY + (not there)
        check = Check.FOUND if there else Check.GONE
        return replace(self, found=found, gone=gone, age=0, check=check)

    def not_met(self, possible: Gaussian) -> "Habit":
        """Age an object that was neither touched nor ruled out, and narrow its shape."""
        if self.check is not Check.PENDING:
            return self
        return replace(self.learned(possible), age=self.age + 1, check=Check.NOT_MET)

    def resumed(self) -> "Habit":
        """For the job's next stage, which avoids what was found and not what was gone."""
        if self.check in (Check.FOUND, Check.GONE):
            return replace(self, trusted=self.check is Check.FOUND)
        return self

    def learned(self, found: Gaussian) -> "Habit":
        """A Kalman update of the usual shape, and a step of expectation-maximisation for wander."""
        mean, covariance = self.usual
        gain = covariance @ np.linalg.inv(self.today().covariance)
        shift, rest = found.mean - mean, np.eye(PARAMETERS) - gain
        left = rest @ covariance
        moved = rest @ (found.covariance + np.outer(shift, shift)) @ rest.T + left
        covariance = left + gain @ found.covariance @ gain.T + _LEAST_DOUBT
        wander = self.wander + _LEARNING_RATE * (moved[_POSE, _POSE] - self.wander)
        usual = Gaussian(mean + gain @ shift, (covariance + covariance.T) / 2)
        return replace(self, usual=usual, wander=wander)
