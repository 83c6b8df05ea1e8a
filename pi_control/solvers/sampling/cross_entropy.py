"""The path-integral cross-entropy method (Kappen and Ruiz 2016).

It brings the policy's paths nearer to the optimal ones, by descent on KL(p* | p_θ):

    Δθ ∝ E[ exp(-S_u / λ) Σ ε ∂u/∂θ ]

The policy is its own importance sampler, so each step also makes the next estimate better.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics import arguments
from pi_control.numerics.compiled import Array
from pi_control.solvers.sampling.policies import Policy
from pi_control.solvers.sampling.sampler import Sampler
from pi_control.solvers.sampling.system import System


@dataclass(frozen=True)
class Training:
    """One number an iteration, from before its update."""

    cost: Array  # the mean of S_u over the paths that did not fail
    effective_share: Array  # of the samples, at λ
    temperature: Array  # after annealing


def pice(
    problem: System,
    policy: Policy,
    x: ArrayLike,
    horizon: int,
    *,
    iterations: int = 100,
    samples: int = 1000,
    rate: float = 0.5,
    min_effective_share: float = 0.3,
    seed: int = 0,
) -> Training:
    """Train `policy` in place, on paths of `horizon` steps that start at x at t = 0."""
    if problem.noise_time:
        raise InputError("PICE needs white noise. Give the problem no `noise_time`.")
    if not isinstance(policy, Policy):
        raise InputError("PICE trains a LinearPolicy, a GridPolicy or a NeuralPolicy.")
    least = arguments.number(
        "min_effective_share", min_effective_share, 0.0, 0.5
    ) * arguments.count("samples", samples)
    sampler = Sampler(
        problem, horizon, samples, policy=policy, min_effective_samples=least, seed=seed
    )
    start, rate = arguments.filled("x", x, (problem.states,)), arguments.number("rate", rate)
    times, history = problem.dt * np.arange(horizon), []
    for _ in range(arguments.count("iterations", iterations)):
        batch = sampler.draw(start, keep_paths=True)
        assert batch.paths is not None
        usable = np.isfinite(batch.costs) & np.isfinite(batch.paths[-1]).all(axis=0)
        if not usable.any():
            raise InputError(
                "Every path diverged or has an infinite cost, so PICE cannot learn. "
                "Check `step` and the costs, or lower `dt`, `noise` or `rate`."
            )
        noise = problem.noise[:, None] * sampler.unit_noise
        # A failed path still tells what to avoid, up to where it diverged.
        if not usable.all():
            sound = (np.abs(batch.paths[:-1]) < 1e6 * (1.0 + np.abs(start).max())).all(axis=1)
            batch.paths[:-1] = np.where(sound[:, None], batch.paths[:-1], start[:, None])
            noise *= sound[:, None]
        policy.learn(batch.paths[:-1], times, noise, batch.weights, rate)
        share = batch.raw_effective_samples / samples
        history.append((batch.costs[usable].mean(), share, batch.temperature))
    return Training(*np.array(history).T)
