"""From the user's weights and terms to the solver's cost, in the robot's own scales."""

from collections.abc import Iterable

import numpy as np

from pi_control.costs.acceleration import Acceleration
from pi_control.costs.bounds import Bounds
from pi_control.costs.cost import Cost
from pi_control.costs.effort import Effort
from pi_control.costs.keep_out import KeepOut
from pi_control.costs.residual import Residual
from pi_control.costs.term import Term
from pi_control.costs.tracking import Tracking
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array
from pi_control.robot.kinematics import Frame
from pi_control.safety.filter import APPROACH_S
from pi_control.settings.controller import Settings

_POSITION_LIMIT_WEIGHT = 200.0  # both relative to the largest position weight
_SPEED_LIMIT_WEIGHT = 10.0
_SPEED_SHARE = 0.9  # of the limit, at which its cost begins
_SPEED_STEP = 0.5  # rad/s or m/s gained in one reaction time: the reference acceleration
_MIN_REACTION_S = 0.015
_JERK_MARGIN, _LEAST_ERROR, _ERROR_AHEAD_S = 4.0, 0.005, 0.2  # a factor; rad or m; s


class Objective:
    def __init__(self, settings: Settings, model: LearnedModel, added: Iterable[Residual]) -> None:
        self._model, self._dt = model, 1.0 / settings.rate
        robot, n, full = model.robot, model.n, model.robot.max_effort**2
        shares = np.array([settings.joint.get(j, {}).get("weight", 1.0) for j in robot.joints])
        weights = np.outer([settings.position_weight, settings.velocity_weight], shares).ravel()
        wraps, scale = np.append(robot.wraps, np.zeros(n, dtype=bool)), max(*weights[:n], 1.0)
        self._tracking = Tracking(weights, wraps, settings.terminal_weight, settings.temperature)
        self._effort = Effort(settings.effort_weight / full, settings.effort_change_weight / full)
        self._acceleration_weight = settings.acceleration_weight
        (low, high), speed = robot.allowed_range, _SPEED_SHARE * robot.max_velocity
        limit = scale * np.repeat([_POSITION_LIMIT_WEIGHT, _SPEED_LIMIT_WEIGHT], n)
        self._bounds = Bounds(limit, np.append(low, -speed), np.append(high, speed))
        spheres = np.reshape(settings.keep_out, (-1, 4))
        spheres, frame = spheres[spheres[:, 3] > 0.0], Frame(robot, settings.end_effector)
        self.keep_out = [KeepOut(robot, frame, spheres, scale)] if len(spheres) else []
        self.residuals = *self.keep_out, *added

    def cost(
        self,
        reference: Array,
        softening: Array | float = 1.0,
        lag_s: float = 0.0,
        state: Array | None = None,
    ) -> Cost:
        """As gentle as a command's lag requires, and each joint by its `softening` more.

        An arm's plan from `state` is gentler the further it has to go.
        """
        terms: list[Term] = [self._tracking, self._bounds, self._effort, *self.residuals]
        weights = np.zeros(self._model.n)
        if self._acceleration_weight:
            quickest = _SPEED_STEP / max(self._dt + 0.6 * lag_s, _MIN_REACTION_S)
            scale = np.minimum(self._model.prior.acceleration_scale, quickest) / softening
            weights = ~self._model.passive * self._acceleration_weight / scale**2
        if state is not None:
            weights = np.maximum(weights, self._within_limits(state, reference[0], softening))
        return Cost(
            [*terms, Acceleration(weights)] if weights.any() else terms, reference, self._dt
        )

    def _within_limits(self, state: Array, wanted: Array, softening: Array | float) -> Array:
        """Weights of acceleration that keep a plan within what the safety filter allows.

        Closing an error e at the bandwidth ω takes an acceleration of about e ω², and a jerk of
        e ω³. So the bandwidth is low far from the reference, and rises as the error shrinks.
        """
        robot, weights, (q, v, *_) = self._model.robot, self._tracking.weights, self._model.layout
        offset, drift = np.abs(robot.difference(state[q], wanted[q])), np.abs(state[v] - wanted[v])
        time_s = np.sqrt(offset * APPROACH_S * np.sqrt(softening) / robot.max_velocity)  # 1 / ω
        if np.isfinite(robot.max_effort_rate).any():
            error = max(np.max(offset + _ERROR_AHEAD_S * drift), _LEAST_ERROR)
            inertias = np.abs(self._model.mass_matrix(state[q])[robot.actuated])
            inverse_jerk = (inertias / robot.max_effort_rate[:, None]).max(axis=0)
            time_s = np.maximum(time_s, np.cbrt(_JERK_MARGIN * error * inverse_jerk))
        return weights[q] * time_s**4 + weights[v] * time_s**2
