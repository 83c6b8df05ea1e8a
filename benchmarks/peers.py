"""The peers that need more than `mppi_peer.py`: a GPyTorch model for it, and Crocoddyl."""

import time
from collections.abc import Iterator
from typing import Any

import crocoddyl
import gpytorch
import numpy as np
import torch
from mppi_peer import DT, MAX_FORCE, Dynamics, analytic_dynamics
from workloads import GOAL_PERIOD_S

from pi_control import Controller
from pi_control.numerics.compiled import Array


def mppi_steps(step: Any) -> Iterator[float]:
    """The seconds that each call of `step` takes, on the analytic cart-pole from hanging."""
    state = torch.zeros(1, 4)
    while True:
        began = time.perf_counter()
        force = step(state[0])
        yield time.perf_counter() - began
        state = analytic_dynamics(state, torch.tensor(force)[None])


def gpytorch_dynamics(points: int) -> Dynamics:
    """An exact process for each change of speed. Only its mean is used, which is the fast path."""

    def inputs(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
        angle = state[:, 1:2]
        return torch.cat([state[:, :1], angle.sin(), angle.cos(), state[:, 2:] / 5, force / 10], 1)

    class Process(gpytorch.models.ExactGP):
        def forward(self, x: torch.Tensor) -> Any:
            return gpytorch.distributions.MultivariateNormal(mean(x), covariance(x))

    torch.manual_seed(0)
    states = (2 * torch.rand(points, 4) - 1) * torch.tensor([2.0, np.pi, 3.0, 10.0])
    forces = (2 * torch.rand(points, 1) - 1) * MAX_FORCE
    changes, outputs = (analytic_dynamics(states, forces) - states)[:, 2:].T, torch.Size([2])
    mean = gpytorch.means.ZeroMean(outputs)
    covariance = gpytorch.kernels.RBFKernel(ard_num_dims=6, batch_shape=outputs)
    likelihood = gpytorch.likelihoods.GaussianLikelihood(batch_shape=outputs)
    covariance.lengthscale, likelihood.noise = 2.0, 1e-3
    process = Process(inputs(states, forces), changes, likelihood).eval()

    def dynamics(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
        with gpytorch.settings.skip_posterior_variances(), gpytorch.settings.debug(False):
            speeds = state[:, 2:] + process(inputs(state, force)).mean.T
        return torch.cat([state[:, :2] + DT * speeds, speeds], 1)

    return dynamics


def crocoddyl_steps(controller: Controller, home: Array) -> Iterator[float]:
    """The seconds that each FDDP iteration takes, warm-started, in a loop on the known model."""
    robot, knots, rng = controller.robot, controller.settings.horizon, np.random.default_rng(0)
    state, n = crocoddyl.StateMultibody(robot.model), len(home)
    actuation, x = crocoddyl.ActuationModelFull(state), np.append(home, np.zeros(n))
    error, costs = crocoddyl.ResidualModelState(state, x), crocoddyl.CostModelSum(state)
    weights = crocoddyl.ActivationModelWeightedQuad(np.repeat([1.0, 0.01], n))
    costs.addCost("state", crocoddyl.CostModelResidual(state, weights, error), 1.0)
    effort = crocoddyl.CostModelResidual(state, crocoddyl.ResidualModelControl(state))
    costs.addCost("effort", effort, 1e-6)
    # The rotors are in Pinocchio's model, so this takes its fast path, through `aba`.
    dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, actuation, costs)
    knot = crocoddyl.IntegratedActionModelEuler(dynamics, DT)
    problem = crocoddyl.ShootingProblem(x, [knot] * knots, knot)
    problem.nthreads = 1
    solver = crocoddyl.SolverFDDP(problem)
    solver.solve([x] * (knots + 1), problem.quasiStatic([x] * knots), 1)
    for k in range(10**9):
        if k % round(GOAL_PERIOD_S / DT) == 0:
            error.reference = np.append(home + rng.uniform(-0.6, 0.6, n), np.zeros(n))
        problem.x0 = solver.xs[1] + rng.normal(0.0, np.repeat([1e-4, 3e-3], n))
        began = time.perf_counter()
        solver.solve(solver.xs, solver.us, 1)
        yield time.perf_counter() - began
        assert np.isfinite(solver.cost)
