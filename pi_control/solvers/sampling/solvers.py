"""`solver: sampling`, as a receding-horizon planner.

A robot with passive joints, or with one joint, samples its efforts on the learned model and acts
on the estimate. Any other samples routes, which the local solver follows when a sphere blocks it:
noise on the efforts of six joints would leave an arm trembling, and finds no long detour.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from pi_control.costs.bounds import Bounds
from pi_control.costs.keep_out import MARGIN_M, KeepOut
from pi_control.dynamics.model import LearnedModel
from pi_control.numerics.compiled import Array
from pi_control.solvers.forward_backward.solver import ForwardBackward
from pi_control.solvers.plan import Plan, PlanningProblem, Solver
from pi_control.solvers.sampling.robots import Efforts, Routes
from pi_control.solvers.sampling.sampler import Sampler

_JOINT_STEPS = 10_000  # samples × knots × joints in a batch, by default: a few ms
_MAX_ACCELERATION = 20.0  # rad/s² or m/s²: caps the noise on a light link
_EFFORT_NOISE_S = 0.06  # its correlation time
_ROUTE_KNOTS = 30
_ROUTE_SPAN = 3.0, 0.6  # rad and m: the offsets of a route at a noise of one
_ROUTE_BATCHES = 20  # that must find a clear route before one is taken; each shortens it
_MAX_BOLDNESS = 2.5  # times the noise, to which it grows while no route is clear
_NEAR = 0.05  # rad or m


def effort_noise(model: LearnedModel, share: float) -> Array:
    """(m,) standard deviations."""
    quickness = model.prior.acceleration_scale[model.robot.actuated]
    return share * model.robot.max_effort * np.minimum(_MAX_ACCELERATION / quickness, 1.0)


def sampling_solver(model: LearnedModel, rng: np.random.Generator) -> Solver:
    return RouteSolver(model, rng) if model.m == model.n > 1 else EffortSolver(model, rng)


class _SamplingSolver:
    def __init__(self, model: LearnedModel, rng: np.random.Generator) -> None:
        self._model, self._rng, self._layout = model, rng, model.layout
        self.sampler: Sampler | None = None

    def reset(self) -> None:
        self.sampler = None

    def diagnostics(self) -> dict[str, float]:
        if self.sampler is None or (estimate := self.sampler.estimate) is None:
            return {}
        return {
            "effective_sample_size": estimate.effective_samples,
            "raw_effective_sample_size": estimate.raw_effective_samples,
            "annealed_temperature": estimate.temperature,
        }

    def _prepare(self, system: Efforts | Routes, knots: int, shift: int) -> Sampler:
        """A sampler of the present size, with the last one's controls."""
        usual = max(_JOINT_STEPS // (knots * self._model.n), 16)
        samples = system.task.settings.samples or usual
        old = sampler = self.sampler
        if sampler is None or (sampler.horizon, sampler.samples) != (knots, samples):
            sampler = Sampler(system, knots, samples, seed=int(self._rng.integers(2**63)))
        if old:
            sampler.controls = old.controls.take(np.arange(knots) + shift, axis=0, mode="clip")
        self.sampler, sampler.problem = sampler, system
        return sampler

    def _iterate(
        self, sampler: Sampler, problem: PlanningProblem, in_budget: Callable[[], bool]
    ) -> None:
        for _ in range(problem.settings.sampling_iterations):
            sampler.improve(problem.start.state[self._layout.x])
            if not in_budget():
                break


class EffortSolver(_SamplingSolver):
    """The plan is the weighted mean of the samples. It has no gains, and no spread."""

    has_gains = False
    _plan: Plan | None = None

    def plan(self, problem: PlanningProblem, shift: int, in_budget: Callable[[], bool]) -> Plan:
        model, state, knots = self._model, problem.start.state, len(problem.cost.reference) - 1
        if self._plan is None or self._plan.knots != knots:
            self._plan = Plan(knots, model.n, model.m)
        plan, base, self._plan.cost = self._plan, np.zeros(model.m), np.inf
        if not model.supports_itself:
            base = model.holding_effort(state[model.layout.q])
        if not (np.isfinite(state).all() and np.isfinite(base).all()):
            return plan
        noise = effort_noise(model, problem.settings.sampling_noise)
        system = Efforts(model, problem, noise, _EFFORT_NOISE_S, base)
        system.poll = in_budget
        sampler = self._prepare(system, plan.knots, shift)
        self._iterate(sampler, problem, in_budget)
        assert sampler.estimate
        used = np.flatnonzero(sampler.estimate.weights)
        if len(used):
            weights = sampler.estimate.weights[used]
            plan.path.states[:] = np.tensordot(weights, system.paths[used], 1)
            plan.path.accelerations[:] = np.tensordot(weights, system.accelerations[used], 1)
            plan.cost = -system.temperature * sampler.estimate.log_psi
        return plan


class RouteSolver(_SamplingSolver):
    """The plan is the local solver's: toward the goal, or along a detour to it."""

    has_gains = True

    def __init__(self, model: LearnedModel, rng: np.random.Generator) -> None:
        super().__init__(model, rng)
        self._local = ForwardBackward(model, rng)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._local.reset()
        self._detour = np.zeros((0, 3 * self._model.n))  # what is left of it, as a reference
        self._purpose: tuple[object, ...] = ()  # the goal and spheres that it was found for
        self._clear_batches, self._boldness = 0, 1.0

    def plan(self, problem: PlanningProblem, shift: int, in_budget: Callable[[], bool]) -> Plan:
        reference, keep_out = problem.cost.reference, next(iter(problem.cost.of(KeepOut)), None)
        purpose = reference[-1].tobytes(), keep_out and keep_out.spheres.tobytes()
        self._detour = self._detour[shift:] if purpose == self._purpose else self._detour[:0]
        if len(self._detour) and keep_out and self._in_sight(keep_out, problem):
            self._detour = self._detour[:0]
        self._purpose, ahead = purpose, self._detour[: len(reference)]
        followed = problem.cost._replace(reference=np.vstack([ahead, reference[len(ahead) :]]))
        local = dataclasses.replace(problem, cost=followed, restartable=not keep_out)
        plan = self._local.plan(local, shift, in_budget)
        if not plan.cost < np.inf:
            return plan

        end = plan.path.states[-1]
        blocked = (
            keep_out is not None
            and not len(ahead)
            and not self._near(end, reference[-1])
            and self._near(end, problem.start.state)
            and keep_out.clearance_m(end) < 1.5 * MARGIN_M
        )
        if not blocked:
            self._clear_batches, self._boldness = 0, 1.0
        if blocked or in_budget():
            system = self._routes(problem, keep_out)
            system.poll = in_budget
            sampler = self._prepare(system, _ROUTE_KNOTS, 0)
            # No offset over the last quarter, so that routes end at the goal.
            sampler.noise_shares[:, 0] = np.clip(np.linspace(1.5, -0.5, _ROUTE_KNOTS), 0.0, 1.0)
            if not self._clear_batches:  # or it would settle on the thinnest way through
                sampler.controls[:] = 0.0
            self._iterate(sampler, problem, in_budget)
            if blocked and keep_out:
                self._consider(system, keep_out, problem)
        return plan

    def _near(self, state: Array, other: Array) -> bool:
        q, robot = self._layout.q, self._model.robot
        return bool(np.abs(robot.difference(state[q], other[q])).max() < _NEAR)

    def _in_sight(self, keep_out: KeepOut, problem: PlanningProblem) -> bool:
        """Whether the straight way to the goal is clear, so that a detour can end early."""
        q, goal = problem.start.state[self._layout.q], problem.cost.reference[-1, self._layout.q]
        line = np.linspace(q, q + self._model.robot.difference(goal, q), _ROUTE_KNOTS)
        return keep_out.clearance_m(line) > 1.5 * MARGIN_M

    def _routes(self, problem: PlanningProblem, keep_out: KeepOut | None) -> Routes:
        """Long enough to go out by the noise, across to the goal, and back."""
        robot, (q, v, *_), cost = self._model.robot, self._layout, problem.cost
        noise = problem.settings.sampling_noise * np.where(robot.revolute, *_ROUTE_SPAN)
        noise = noise * keep_out.leverage if keep_out else noise
        way = np.abs(robot.difference(cost.reference[-1, q], problem.start.state[q])) + 2 * noise
        duration_s = float(np.clip(1.5 * np.max(way / cost.of(Bounds)[0].high[v]), 2.0, 60.0))
        coarse = cost._replace(reference=cost.reference[-1:], dt=duration_s / _ROUTE_KNOTS)
        task = dataclasses.replace(problem, cost=coarse)
        return Routes(self._model, task, self._boldness * noise, noise_time=0.5 * duration_s)

    def _consider(self, system: Routes, keep_out: KeepOut, problem: PlanningProblem) -> None:
        """Widen the search until a route is clear, then narrow it, and at last take a route."""
        layout, dt, goal = self._layout, problem.cost.dt, problem.cost.reference[-1]
        route = system.paths[np.nan_to_num(system.costs, nan=np.inf).argmin(), :, layout.x]
        knots = np.arange(0.0, _ROUTE_KNOTS, dt / system.dt)
        states = np.array([np.interp(knots, np.arange(len(route)), row) for row in route.T]).T
        if not (self._near(states[-1], goal) and keep_out.clearance_m(states) > 0.0):
            self._boldness = min(1.05 * self._boldness, _MAX_BOLDNESS)
            self._clear_batches = max(self._clear_batches - 1, 0)
            return
        self._boldness *= 0.95
        self._clear_batches += 1
        if self._clear_batches >= _ROUTE_BATCHES:
            self._detour = np.hstack([states[:-1], np.diff(states[:, layout.v], axis=0) / dt])
