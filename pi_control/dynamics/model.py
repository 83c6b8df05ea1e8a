"""The learned model of one robot: a prior, its posterior, and the ways to run them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pi_control.dynamics.belief import empty_belief
from pi_control.dynamics.priors import Prior, build_prior
from pi_control.dynamics.rollout import (
    AffinePolicy,
    EffortLimits,
    Path,
    Spread,
    Start,
    empty_rollout,
    roll_out,
)
from pi_control.dynamics.transition import Transition, empty_transition, settle
from pi_control.errors import InputError
from pi_control.gp.posterior import Posterior, prior_posterior
from pi_control.numerics.compiled import Array
from pi_control.robot.batch import ForwardDynamics
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot
from pi_control.settings.controller import Settings


@dataclass(frozen=True)
class Prediction:
    """A Gaussian for each knot, the first being the start; q, then v."""

    mean: Array  # (rows + 1, 2n)
    cov: Array  # (rows + 1, 2n, 2n)


class LearnedModel:
    def __init__(self, robot: Robot, settings: Settings, saved_prior: Prior | None = None) -> None:
        prior, gravity_compensated = settings.prior, settings.gravity_compensated
        self.robot = robot
        self.n, self.m = n, m = len(robot.joints), len(robot.actuated)
        self.passive = ~np.isin(np.arange(n), robot.actuated)  # (n,) bool
        loaded, self.layout = robot.bears_weight, robot.layout
        if gravity_compensated and loaded and m < n:
            raise InputError(
                "`gravity_compensated` is true, but the robot has passive joints and its motors "
                "carry weight. Turn the robot's own compensation off and set it to false."
            )
        self.supports_itself = robot.supports_itself(gravity_compensated)
        weightless = gravity_compensated and m == n
        self.body = RigidBody(robot, gravity=prior == "urdf" and not weightless)
        self.first_prior = build_prior(prior, robot, self.body, weightless and loaded)
        self.adopt(saved_prior or self.first_prior)
        self.max_points = settings.max_points
        posterior = prior_posterior(self.prior.guess, self.max_points)
        self.step = empty_transition(self.prior.basis, posterior, self.body.exchange)
        self._belief = empty_belief(n, self.layout.size, len(posterior.weights))
        self._unlimited = EffortLimits(np.full(m, np.inf), np.full(m, np.inf))
        self._certain = np.zeros((self.layout.size,) * 2)
        self.install(posterior, self.prior.guess.weight_mean)

    @property
    def posterior(self) -> Posterior:
        return self.step.gp

    @functools.cached_property
    def forward_dynamics(self) -> ForwardDynamics:
        return ForwardDynamics(self.body)

    def adopt(self, prior: Prior) -> None:
        """Use a prior of the same form. `install` must follow."""
        self.prior, self.body.gravity = prior, prior.gravity
        self.body.set_parameters(prior.parameters)

    def install(self, posterior: Posterior, weights: Array) -> None:
        """Use `posterior` at these physically valid `weights`. Call it after each update, too."""
        if posterior is not self.step.gp:
            self.step = empty_transition(self.prior.basis, posterior, self.body.exchange)
        self.step.weights[:] = weights
        np.subtract(posterior.alpha, posterior.coupling @ weights, out=self.step.alpha)
        if self.prior.basis.knows_drift:
            rigid = weights[: self.prior.lift.shape[1]]
            self.body.set_parameters(self.prior.parameters + self.prior.lift @ rigid)

    def roll_out(
        self,
        start: Start,
        limits: EffortLimits,
        source: tuple[Path, AffinePolicy],
        target: tuple[Path, Spread],
        dt: float,
        *,
        shift: int = 0,
        step_size: float = 0.0,
        propagate: bool = False,
        planning: bool = False,
        smoothing: Array | None = None,
    ) -> None:
        """Run a policy about a path, and write the result into `target`. See `rollout.py`."""
        options = shift, step_size, dt, propagate, planning
        arguments = self.step, self._belief, start, limits, *source, *options, *target
        knots = roll_out(*arguments, smoothing)
        self._answer(knots, with_regressor=propagate)

    def _answer(self, knots: Iterator[int], with_regressor: bool) -> None:
        derivatives, regressor = self.body.update_derivatives, self.body.update_regressor
        if with_regressor and self.prior.basis.knows_drift:
            for _ in knots:
                derivatives()
                regressor()
        else:
            for _ in knots:
                if self.prior.basis.knows_inertia:
                    derivatives()

    def local(
        self, state: Array, effort: Array, disturbance: Array, dt: float, with_errors: bool = False
    ) -> Transition:
        """One step from (q, v) = `state`. The result is valid until the model's next use."""
        knots = settle(self.step, state, effort, disturbance, self._certain, dt, with_errors)
        self._answer(knots, with_regressor=with_errors)
        return self.step

    def predict(self, state: Array, efforts: Array, dt: float, std: Array) -> Prediction:
        """Open loop from (q, v), known to within `std`, under one row of `efforts` a `dt`."""
        n, knots = self.n, len(efforts)
        reference, policy, _ = empty_rollout(knots, n, self.m)
        path, _, spread = empty_rollout(knots, n, self.m)
        reference.states[1:, self.layout.u] = efforts
        start = Start(np.pad(state, (0, self.m)), np.diag(np.pad(std**2, (0, self.m))), np.zeros(n))
        for _ in range(2):  # the first pass gives the second its Newton guesses
            source, target = (reference, policy), (path, spread)
            # As in a plan, a motor that sticks is not trusted to stay stuck.
            self.roll_out(start, self._unlimited, source, target, dt, propagate=True, planning=True)
            reference.accelerations[:] = path.accelerations
        x = self.layout.x
        return Prediction(path.states[:, x], spread.covariances[:, x, x])

    def mass_matrix(self, q: Array) -> Array:
        """(n, n). Where the prior has none, a diagonal one from the motors' learned effect."""
        if self.prior.basis.knows_inertia:
            return self.body.mass_matrix(q)
        n, actuated = self.n, self.robot.actuated
        moving = np.append(q, np.full(n, 0.1))  # clear of sticking, which would hide the effect
        step = self.local(moving, np.zeros(self.m), np.zeros(n), 1e-3)
        gain = step.jacobian[actuated, self.layout.u]
        typical = self.prior.acceleration_scale[actuated] / self.robot.max_effort
        inertia = np.ones(n)
        inertia[actuated] = 1.0 / np.maximum(np.diag(gain), 0.3 * typical)
        return np.diag(inertia)

    def apparent_inertia(self, q: Array) -> Array:
        """(m, m) from the motors' accelerations to their efforts, with the other joints free."""
        actuated = self.robot.actuated
        return np.linalg.inv(np.linalg.inv(self.mass_matrix(q))[actuated][:, actuated])

    def holding_effort(self, q: Array) -> Array:
        """(m,) what keeps the actuated joints at rest at q, friction aside."""
        rest = np.zeros(self.n)
        # Over a vanishing step, friction has no time to act.
        step = self.local(np.append(q, rest), np.zeros(self.m), rest, 1e-9)
        falling = step.acceleration.copy()
        return -(self.mass_matrix(q) @ falling)[self.robot.actuated]
