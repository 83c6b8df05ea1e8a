"""Hyper-parameters by marginal likelihood, with GPyTorch. The only importer of torch."""

import dataclasses

import gpytorch
import numpy as np
import torch

from pi_control.gp.posterior import Hyperparameters, Observation
from pi_control.numerics.compiled import Array

_ITERATIONS = 15
# The first guess is the centre of a log-normal prior, with these widths.
_LENGTH_SPREAD, _SIGNAL_SPREAD, _NOISE_SPREAD, _WEIGHT_SPREAD = 0.5, 0.3, 1.5, 2.0


class _Process(gpytorch.Module):
    """The process of `posterior.py`, over all outputs of the rows at once, output by output."""

    def __init__(self, guess: Hyperparameters, rows: Observation, relevance: Array) -> None:
        inputs = torch.tensor(rows.inputs / guess.length_scales)
        features = rows.features.transpose(1, 0, 2).reshape(-1, len(guess.weight_mean))
        super().__init__()
        self.inputs = inputs
        self.targets = torch.tensor(rows.targets.T.ravel() - features @ guess.weight_mean)
        self.features = torch.tensor(features @ guess.weight_root)
        self.declared_noise = torch.tensor(rows.noise_variance.T)
        self.signal_std = torch.tensor(guess.signal_std)
        self.noise_std = torch.tensor(guess.noise_std)
        self.kernel = gpytorch.kernels.RBFKernel()
        self.kernel.lengthscale = 1.0
        outputs = len(guess.signal_std)
        self.sizes = [len(guess.length_scales), outputs, outputs, len(guess.weight_mean)]
        spreads = [_LENGTH_SPREAD, _SIGNAL_SPREAD, _NOISE_SPREAD, _WEIGHT_SPREAD]
        spread = np.repeat(spreads, self.sizes)
        spread[-len(relevance) :] *= relevance
        self.spread = torch.tensor(spread)
        self.deviation = torch.nn.Parameter(torch.zeros(sum(self.sizes), dtype=torch.float64))
        self.double()

    def factors(self) -> tuple[torch.Tensor, ...]:
        """What multiplies the first guess of the lengths, signals, noises and weights."""
        return torch.exp((self.spread * self.deviation).clamp(-8, 8)).split(self.sizes)

    def negative_log_posterior(self) -> torch.Tensor:
        length, signal, noise, weight = self.factors()
        gram = self.kernel(self.inputs / length).to_dense()
        features = self.features * weight
        covariance = features @ features.T
        covariance = covariance + torch.block_diag(
            *(gram * std**2 for std in signal * self.signal_std)
        )
        noise_variance = self.declared_noise + (noise * self.noise_std)[:, None] ** 2
        covariance = covariance + torch.diag(noise_variance.ravel())
        marginal = gpytorch.distributions.MultivariateNormal(
            torch.zeros_like(self.targets), covariance
        )
        return 0.5 * self.deviation.square().sum() - marginal.log_prob(self.targets)


def fit_hyperparameters(
    guess: Hyperparameters, rows: Observation, relevance: Array
) -> Hyperparameters:
    """The most probable hyper-parameters for stacked `rows`.

    `relevance` (P,) says how freely the size of each column of the weights' root is fitted.
    Raises ArithmeticError if the fit breaks down.
    """
    process = _Process(guess, rows, relevance)
    optimiser = torch.optim.LBFGS(
        [process.deviation], max_iter=_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def evaluate() -> torch.Tensor:
        optimiser.zero_grad()
        loss = process.negative_log_posterior()
        loss.backward()
        return loss

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the same result on every machine, and a core left for control
    try:
        with gpytorch.settings.fast_computations(False, False, False):
            optimiser.step(evaluate)
    except (RuntimeError, ValueError) as error:
        raise ArithmeticError(f"the hyper-parameter fit failed: {error}") from error
    finally:
        torch.set_num_threads(threads)
    length, signal, noise, weight = (factor.detach().numpy() for factor in process.factors())
    return dataclasses.replace(
        guess,
        length_scales=guess.length_scales * length,
        signal_std=guess.signal_std * signal,
        noise_std=guess.noise_std * noise,
        weight_root=guess.weight_root * weight,
    )
