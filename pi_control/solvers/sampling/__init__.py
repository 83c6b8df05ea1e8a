"""Path-integral control by sampling: docs/sampling.md."""

from pi_control.numerics.trigonometry import cos, sin
from pi_control.solvers.sampling.cross_entropy import Training, pice
from pi_control.solvers.sampling.policies import GridPolicy, LinearPolicy, NeuralPolicy
from pi_control.solvers.sampling.problem import Problem
from pi_control.solvers.sampling.sampler import Estimate, Sampler

__all__ = [
    "Estimate",
    "GridPolicy",
    "LinearPolicy",
    "NeuralPolicy",
    "Problem",
    "Sampler",
    "Training",
    "cos",
    "pice",
    "sin",
]
