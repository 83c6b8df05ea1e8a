"""The learner's state: all that has been learned, as one value to copy, swap in and save."""

import copy
import dataclasses

import numpy as np

from pi_control.dynamics.priors import Prior
from pi_control.gp.memory import Memory
from pi_control.gp.posterior import Hyperparameters, Posterior, prior_posterior
from pi_control.numerics.compiled import Array

MEMORY_ROWS = 600


@dataclasses.dataclass
class LearnerState:
    prior: Prior
    posterior: Posterior
    weights: Array  # (P,) the physically valid ones
    guess: Hyperparameters  # from which each refit starts
    memory: Memory
    windows_seen: int = 0
    verified: bool = False  # whether it has predicted fresh motion well

    def copy(self) -> "LearnerState":
        return copy.deepcopy(self, {id(self.prior): self.prior})


def prior_state(prior: Prior, max_points: int) -> LearnerState:
    guess = prior.guess
    shape = len(guess.signal_std), len(guess.weight_mean)
    memory = Memory(MEMORY_ROWS, guess.length_scales, *shape)
    posterior = prior_posterior(guess, max_points)
    return LearnerState(prior, posterior, guess.weight_mean.copy(), guess, memory)


def _square_root(wide: Array) -> Array:
    """A square matrix with the same product by its own transpose."""
    return np.asarray(np.linalg.qr(wide.T, mode="r")).T


def reset_covariance(state: LearnerState) -> None:
    """The robot has changed: let the weights that a payload touches move again, in place.

    The past is settled at their present values, so it goes on teaching friction and the rest.
    """
    prior = state.prior
    part, posterior, rows = prior.changeable, state.posterior, state.memory.rows
    settled = posterior.weights[part]
    posterior.alpha[:] -= posterior.coupling[:, :, part] @ settled
    posterior.coupling[:, :, part] = 0.0
    rows.targets[:] -= rows.features[:, :, part] @ settled
    rows.features[:, :, part] = 0.0

    root = posterior.weight_root
    widened = _square_root(np.hstack([root[part], prior.change_root]))
    others = np.ones(len(root), dtype=bool)
    others[part] = False
    others_root = _square_root(root[others])
    root[:] = 0.0
    root[part, part], root[np.ix_(others, others)] = widened, others_root

    mean, guess_root = state.guess.weight_mean.copy(), state.guess.weight_root.copy()
    mean[part], guess_root[part, part] = settled, widened
    state.guess = dataclasses.replace(state.guess, weight_mean=mean, weight_root=guess_root)
