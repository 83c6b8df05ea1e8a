"""Bringing the rig to rest. It holds whatever we sent last, so a stop is a closed loop.

The stop damps the motors' share of the momentum M v, not their speed: a cart whose pole still
swings then stays where it is once the force is gone. Momentum changes by the impulse that we
send, so without fresh state the stop still knows how much is left.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot
from pi_control.safety.limits import clamp_effort

MAX_BRAKING_S = 1.0
_MAX_DAMPING_PER_S = 12.0
_BLIND_S = 0.2  # a sample older than this says nothing of the present pose
_JUMP = 0.15  # rad or m
_AT_REST_SPEED, _AT_REST_S = 0.02, 0.2  # this slow for this long ends braking early


class StopModel(Protocol):
    def mass_matrix(self, q: Array) -> Array: ...

    def holding_effort(self, q: Array) -> Array: ...


class UrdfStopModel:
    """The URDF, for when the learned model is out of reach."""

    def __init__(self, robot: Robot) -> None:
        self.body, self._actuated = RigidBody(robot), robot.actuated
        self._mass_error, self._holding_error = np.zeros(1), np.zeros(1)

    def calibrate(self, q: Array, mass_matrix: Array, holding_effort: Array) -> None:
        """Agree with a better model at one pose."""
        self._mass_error = self._mass_error + mass_matrix - self.mass_matrix(q)
        self._holding_error = self._holding_error + holding_effort - self.holding_effort(q)

    def mass_matrix(self, q: Array) -> Array:
        return self.body.mass_matrix(q) + self._mass_error

    def holding_effort(self, q: Array) -> Array:
        rest = np.zeros(len(q))
        return self.body.torque(q, rest, rest)[self._actuated] + self._holding_error


class Stop:
    """A rig that supports itself is braked, then gets exactly zero. Any other is held for ever."""

    def __init__(
        self, robot: Robot, models: Sequence[StopModel], holds: bool, rate: float, effort: Array
    ) -> None:
        """Uses the first of `models` that works. `effort` (m,) is the one now in force."""
        self._robot, self._models, self.holds, self._dt = robot, list(models), holds, 1.0 / rate
        self._damping = min(0.3 * rate, _MAX_DAMPING_PER_S)
        self.effort = np.clip(effort, -robot.max_effort, robot.max_effort)
        self.finished = False  # at zero, or at rest and holding
        n, m = len(robot.joints), len(robot.actuated)
        self.q, self.v = np.zeros(n), np.zeros(n)  # the last sample
        self.target = self.q  # where an arm is held
        self.mass_matrix, self._mass, self._momentum = np.eye(n), np.zeros((m, n)), np.zeros(m)
        self._support = self.effort if holds else np.zeros(m)
        self._load = self._preload = np.zeros(m)  # the spring's recent mean; and it at the target
        self._sample_time = self._began = self._time = self._moving_at = math.nan
        self._evaluated_at = math.nan
        self._sensed = self._fresh = False
        self._blind_s = 0.0

    @property
    def holding_effort(self) -> Array:
        return self._support + self._load

    def sense(self, t: float, q: Array, v: Array) -> bool:
        """Take a sample; v, and the first t, may be NaN. Returns whether it was believed."""
        dt, step, trust = t - self._sample_time, self._robot.difference(q, self.q), 1.0
        reach = _JUMP + 2.0 * np.fmax(np.abs(self.v), np.abs(v)) * (dt if dt >= 0 else _BLIND_S)
        recent = self._sensed and self._blind_s <= _BLIND_S and not abs(dt) > _BLIND_S
        if recent and (np.abs(step) > reach).any():
            return False
        if np.isnan(v).any():
            if abs(dt) < 0.5 * self._dt:
                return False
            v, trust = (step / dt, 0.5) if dt > 0 else (self.v, 0.0)
        if not (self._sensed and self.holds):
            self.target = q
        self.q, self.v, self._sample_time = q, v, t
        self._sensed, self._fresh = True, trust > 0
        if not abs(t - self._evaluated_at) < 0.5 * self._dt:
            self._evaluated_at = t
            self._evaluate(q)
        self._momentum += trust * (self._mass @ v - self._momentum)
        return True

    def coast(self, effort: Array, duration_s: float) -> None:
        """Account for a mean `effort` that acted unseen."""
        self._momentum += (effort - self.holding_effort) * duration_s
        self._blind_s += duration_s

    def step(self, t: float) -> Array:
        """The effort (m,) to apply from t on. Times need only be steady."""
        if math.isnan(self._began):
            self._began = self._moving_at = self._time = t
        elif self._fresh:
            self._blind_s = 0.0
        else:
            self.coast(self.effort, t - self._time)
        self._time, self._fresh = t, False
        braking = -self._damping * self._momentum
        if (
            np.abs(self._momentum) > _AT_REST_SPEED * self._mass[:, self._robot.actuated].diagonal()
        ).any():
            self._moving_at = t
        left_s = min(self._began + MAX_BRAKING_S, self._moving_at + _AT_REST_S) - t - 2 * self._dt
        if self.holds:
            self.finished = self.finished or left_s <= 0.0
            wanted = braking + self._spring() + self._support
        elif self.finished or left_s <= 0.0:
            wanted = np.zeros(len(braking))
        else:
            reach = self._robot.max_effort_rate * left_s  # what can be taken back in time
            wanted = np.clip(braking, -reach, reach)
        self.effort = clamp_effort(self._robot, wanted, self.effort, self._dt)
        self.finished = self.finished or (left_s <= 0.0 and not self.effort.any())
        return self.effort

    def _spring(self) -> Array:
        """Toward where the first braking ended. Without state, the load that it carried stays.

        It has no integral action, which would swing up a joint far heavier than its model.
        """
        if self._time - self._began < 1.0 / self._damping or self._blind_s > _BLIND_S:
            self.target, self._preload = self.q, self._load
        error = self._robot.difference(self.target, self.q)
        spring = self._preload + 0.4 * self._damping**2 * self._mass @ error
        self._load = self._load + 0.15 * self._damping * self._dt * (spring - self._load)
        return spring

    def _evaluate(self, q: Array) -> None:
        while self._models:
            try:
                mass = self._models[0].mass_matrix(q)
                support = self._models[0].holding_effort(q) if self.holds else self._support
                if np.isfinite(mass).all() and np.isfinite(support).all():
                    self.mass_matrix, self._support = mass, support
                    self._mass = mass[self._robot.actuated]
                    return
            except Exception:  # the fault that we are stopping for may lie in this model
                pass
            self._models.pop(0)
