"""What the contact planners return, and its timing for a robot."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import hadamard

from pi_control.dynamics.contact.geometry import TOUCH_M
from pi_control.dynamics.contact.scene import Scene, Target
from pi_control.dynamics.contact.step import roll_out
from pi_control.numerics.arguments import number
from pi_control.numerics.compiled import Array

_SAME_POINT_M = 1e-5
# How wrong the model is taken to be: shares of two of its numbers, and the objects' first poses.
_FRICTION_ERROR, _FRICTION_RADIUS_ERROR, _POSE_ERROR_M = 0.25, 0.1, 0.001
_WRONG_MODELS = hadamard(8)[:, 1:6]  # signs of those errors, each pair in all four ways


@dataclass(frozen=True, eq=False)
class ContactPlan:
    """Commands, and what the exact model makes of them."""

    states: Array  # (H + 1, n)
    commands: Array  # (H, 2)
    distance: float  # m: the farthest that an object ends from its goal
    angle: float  # rad: likewise
    reached: bool  # both are within the tolerance
    spread: float  # m: the RMS miss under slightly wrong models, angles counting at the rim

    def timed(
        self, push_speed: float = 0.04, travel_speed: float = 0.2, acceleration: float = 0.5
    ) -> tuple[Array, Array]:
        """Times (K,) from 0, and the pusher's (x, y) (K, 2), from rest to rest. In m and s.

        These are its places, not its commands: a controller that tracks supplies the force itself.
        """
        push_speed = number("push_speed", push_speed, 1e-4, 10.0)
        travel_speed = number("travel_speed", travel_speed, 1e-4, 10.0)
        acceleration = number("acceleration", acceleration, 1e-3, 100.0)
        moves = np.diff(self.states, axis=0)
        kept = np.hypot(moves[:, 0], moves[:, 1]) > _SAME_POINT_M
        points = self.states[np.append(True, kept), :2]
        if len(points) == 1:
            return np.zeros(1), points
        pushing = np.abs(moves[kept, 2:]).max(axis=1) > 0.1 * TOUCH_M
        limits = np.where(pushing, push_speed, travel_speed)
        if len(points) == 2:  # it needs a point at which it moves
            points, limits = np.linspace(points[0], points[1], 3), limits.repeat(2)
        legs = np.diff(points @ [1.0, 1j])
        lengths = np.abs(legs)
        # At a bend the velocity jumps by speed · `bends`, within the shorter leg.
        bends = np.maximum(np.abs(np.diff(legs / lengths)), 1e-9)
        cornering = acceleration * np.minimum(lengths[1:], lengths[:-1]) / bends
        squares = np.pad(np.minimum(np.minimum(limits[1:], limits[:-1]) ** 2, cornering), 1)
        gained = 2.0 * acceleration * np.append(0.0, lengths.cumsum())
        squares = np.minimum.accumulate(squares - gained) + gained
        squares = np.minimum.accumulate((squares + gained)[::-1])[::-1] - gained
        speeds = np.sqrt(np.maximum(squares, 0.0))
        return np.append(0.0, np.cumsum(2.0 * lengths / (speeds[1:] + speeds[:-1]))), points


def tolerances(distance: float, angle: float) -> tuple[float, float]:
    return number("tolerance", distance, 1e-5, 100.0), number("angle_tolerance", angle, 1e-4, 7.0)


def judge(
    scene: Scene, start: Array, commands: Array, target: Target, tolerance: tuple[float, float]
) -> ContactPlan:
    """Run `commands` on the exact model."""
    states = scene.roll_out(start, commands)
    errors = ((states[-1] - target.state) * (target.scales > 0.0))[2:].reshape(-1, 3)
    distance = float(np.hypot(errors[:, 0], errors[:, 1]).max())
    angle = max(abs(math.remainder(error, math.tau)) for error in errors[:, 2])
    reached = distance <= tolerance[0] and angle <= tolerance[1]
    spread = _spread(scene, start, commands, target)
    return ContactPlan(states, commands, distance, angle, reached, spread)


def _spread(scene: Scene, start: Array, commands: Array, target: Target) -> float:
    """A push by one point is unstable, and some plans magnify an error far more than others."""
    model, states, ends = scene.model, np.empty((len(commands) + 1, len(start))), []
    for signs in _WRONG_MODELS:
        frictions = model.geometry.frictions * (1.0 + _FRICTION_ERROR * signs[0])
        resistance = model.resistance.copy()
        resistance[4::3] *= (1.0 + _FRICTION_RADIUS_ERROR * signs[1]) ** 2
        geometry = replace(model.geometry, frictions=frictions)
        states[0] = start
        states[0, 2:] += _POSE_ERROR_M * np.resize(signs[2:], len(start) - 2) / scene.scales[2:]
        roll_out(replace(model, geometry=geometry, resistance=resistance), commands, 0.0, states)
        ends.append(states[-1] - target.state)
    errors = np.array(ends)
    errors[:, 4::3] = (errors[:, 4::3] + math.pi) % math.tau - math.pi
    spread = np.linalg.norm(errors * target.scales) / math.sqrt(len(ends))
    return float(np.nan_to_num(spread, nan=math.inf))
