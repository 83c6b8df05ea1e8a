import gpytorch
import numpy as np
import pytest
import torch

from pi_control.gp.fit import fit_hyperparameters
from pi_control.gp.memory import Memory
from pi_control.gp.moments import empty_moments, match_covariance, match_mean
from pi_control.gp.posterior import (
    NUGGET,
    Hyperparameters,
    Observation,
    predict,
    prior_posterior,
    update,
)

D, OUTPUTS, P = 3, 2, 4


def random_prior(rng):
    return Hyperparameters(
        length_scales=rng.uniform(0.6, 1.2, D),
        signal_std=rng.uniform(0.5, 2.0, OUTPUTS),
        noise_std=rng.uniform(0.05, 0.2, OUTPUTS),
        weight_mean=rng.normal(size=P),
        weight_root=np.tril(rng.normal(size=(P, P))),
    )


def random_rows(rng, count, spread=2.5):
    inputs = rng.uniform(-spread, spread, (count, D))
    features = rng.normal(size=(count, OUTPUTS, P))
    targets = np.sin(inputs[:, :OUTPUTS]) + features @ np.arange(P) / P
    return Observation(inputs, features, targets, rng.uniform(0, 0.02, (count, OUTPUTS)))


def learned(prior, rows, max_points):
    posterior = prior_posterior(prior, max_points)
    for row in zip(*rows, strict=True):
        update(posterior, Observation(*row))
    return posterior


def gpytorch_prediction(prior, rows, test):
    """The same process as one exact GP on (input, whitened features, output index)."""

    def stack(data):
        index = np.tile(np.arange(OUTPUTS), len(data.inputs))[:, None]
        features = data.features.reshape(-1, P)
        columns = [np.repeat(data.inputs, OUTPUTS, 0), features @ prior.weight_root, index]
        return torch.tensor(np.hstack(columns)), features @ prior.weight_mean

    class Exact(gpytorch.models.ExactGP):
        def forward(self, x):
            gram = smooth(x[:, :D]).to_dense() * (x[:, -1:] == x[:, -1])
            gram = gram * torch.tensor(prior.signal_std**2)[x[:, -1].long()]
            gram = gram + x[:, D:-1] @ x[:, D:-1].T
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)).double(), gram)

    smooth = gpytorch.kernels.RBFKernel(ard_num_dims=D).double()
    smooth.lengthscale = torch.tensor(prior.length_scales)
    (x, offset), (test_x, test_offset) = stack(rows), stack(test)
    noise = torch.tensor((rows.noise_variance + prior.noise_std**2).ravel())
    likelihood = gpytorch.likelihoods.FixedNoiseGaussianLikelihood(noise)
    model = Exact(x, torch.tensor(rows.targets.ravel() - offset), likelihood).eval()
    with torch.no_grad():
        result = model(test_x)
    return result.mean.numpy() + test_offset, result.variance.numpy()


def predictions(posterior, test):
    pairs = [predict(posterior, *row) for row in zip(test.inputs, test.features, strict=True)]
    return tuple(np.ravel(column) for column in zip(*pairs, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_posterior_matches_gpytorch(seed):
    rng = np.random.default_rng(seed)
    prior, rows, test = random_prior(rng), random_rows(rng, 30), random_rows(rng, 10)
    posterior = learned(prior, rows, 30)
    assert posterior.held[0] == 30
    ours, theirs = predictions(posterior, test), gpytorch_prediction(prior, rows, test)
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_a_small_budget_stays_near_the_exact_posterior():
    rng = np.random.default_rng(0)
    prior, rows, test = random_prior(rng), random_rows(rng, 300, 1.0), random_rows(rng, 30, 1.0)
    posterior = learned(prior, rows, 30)
    (mean, variance), (exact_mean, exact_variance) = (
        predictions(posterior, test),
        gpytorch_prediction(prior, rows, test),
    )
    assert posterior.held[0] == 30
    assert (np.abs(mean - exact_mean) < 3 * np.sqrt(variance)).all()
    assert np.abs(mean - exact_mean).mean() < 0.15
    assert (variance > 0.7 * exact_variance).all()


def test_a_hundred_thousand_updates_leave_it_sound():
    rng = np.random.default_rng(1)
    prior, test = random_prior(rng), random_rows(rng, 50, 1.0)
    posterior = learned(prior, random_rows(rng, 100_000, 1.5), 24)
    mean, variance = predictions(posterior, test)
    points = posterior.points[:, :24].T
    gram = np.exp(-0.5 * ((points[:, None] - points) ** 2).sum(-1)) + NUGGET * np.eye(24)
    np.testing.assert_allclose(posterior.gram_inverse[:24, :24] @ gram, np.eye(24), atol=1e-6)
    assert (variance > 0).all()
    assert np.abs(mean - test.targets.ravel()).mean() < 0.15


def test_identical_noise_free_rows_break_nothing():
    rng = np.random.default_rng(2)
    prior, one = random_prior(rng), random_rows(rng, 1)
    rows = Observation(*(np.repeat(c, 15_000, 0) for c in one[:3]), np.zeros((15_000, OUTPUTS)))
    fitted = fit_hyperparameters(prior, Observation(*(c[:50] for c in rows)), np.ones(P))
    mean, variance = predictions(learned(fitted, rows, 16), one)
    np.testing.assert_allclose(mean, one.targets[0], atol=1e-3)
    assert (variance >= 0).all()


@pytest.mark.parametrize("seed", range(2))
def test_moments_match_monte_carlo(seed):
    rng = np.random.default_rng(seed)
    gp = learned(random_prior(rng), random_rows(rng, 40), 21)
    mean, root = rng.normal(0, 0.5, D), rng.normal(0, 0.4, (D, D))
    moments = empty_moments(gp)
    match_mean(gp, gp.alpha, mean, root @ root.T, moments)
    match_covariance(gp, gp.alpha, root @ root.T, moments)

    z = mean + rng.normal(size=(200_000, D)) @ root.T
    k = np.exp(-0.5 * (((z / gp.length_scales)[:, :, None] - gp.points) ** 2).sum(1))
    values = k @ gp.alpha.T
    variances = gp.signal_variance - np.stack([((k @ w) * k).sum(1) for w in gp.shrink], 1)
    covariance = np.cov(values.T) + np.diag(variances.mean(0))
    cross = (z - mean).T @ values / len(z)
    scale = np.sqrt(covariance.max())
    np.testing.assert_allclose(moments.mean, values.mean(0), atol=0.01 * scale)
    np.testing.assert_allclose(moments.covariance, covariance, atol=0.015 * scale**2)
    np.testing.assert_allclose(root @ root.T @ moments.slope.T, cross, atol=0.01 * scale)


def test_the_fit_finds_the_noise_and_the_input_that_matters():
    rng = np.random.default_rng(3)
    inputs = rng.uniform(-2, 2, (120, D))
    targets = np.sin(3 * inputs[:, :1]) + rng.normal(0, 0.1, (120, OUTPUTS))
    rows = Observation(inputs, np.zeros((120, OUTPUTS, P)), targets, np.zeros((120, OUTPUTS)))
    guess = Hyperparameters(
        np.ones(D), np.ones(OUTPUTS), np.full(OUTPUTS, 0.4), np.zeros(P), np.eye(P)
    )
    fitted = fit_hyperparameters(guess, rows, np.ones(P))
    np.testing.assert_allclose(fitted.noise_std, 0.1, rtol=0.25)
    assert fitted.length_scales[1:].min() > 4 * fitted.length_scales[0]


def test_memory_keeps_its_variety_while_standing_still():
    rng = np.random.default_rng(4)
    memory, varied = Memory(50, np.ones(D), OUTPUTS, P), random_rows(rng, 30)
    for rows in (varied, random_rows(rng, 2000, 0.01)):
        for row in zip(*rows, strict=True):
            memory.add(Observation(*row))
    kept = memory.snapshot().inputs
    assert len(kept) == 50
    assert all((kept == row).all(axis=1).any() for row in varied.inputs)
