"""The sampler and PICE on users' problems, against answers in closed form."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from pi_control import InputError
from pi_control.solvers.sampling import (
    GridPolicy,
    LinearPolicy,
    NeuralPolicy,
    Problem,
    Sampler,
    cos,
    pice,
    sin,
)
from pi_control.solvers.sampling.weights import weigh

EXAMPLES = Path(__file__).parents[1] / "examples" / "sampling"
DT, KNOTS = 0.1, 8


def drift(x, u, t, dt):
    """x[2] is a parameter: a cost added to every path."""
    x[0] += dt * u[0]
    x[1] += dt * u[1]


def bowl(x, u, t):
    return 2.0 * x[0] ** 2 + x[1] ** 2


def last(x):
    return x[0] ** 2 + x[2]


@pytest.fixture(scope="module")
def compiled():
    return Problem(drift, bowl, last, states=3, noise=[1.5, 1.0], dt=DT, temperature=0.5)


@pytest.fixture
def problem(compiled):
    before = dict(vars(compiled))
    yield compiled
    vars(compiled).update(before)


def gaussian_answer(problem, x):
    """log Ψ and the optimal mean controls, by Gaussian integrals over the whole noise."""
    lags = abs(np.arange(KNOTS)[:, None] - np.arange(KNOTS))
    correlation = np.exp(-lags * DT / problem.noise_time) if problem.noise_time else np.eye(KNOTS)
    sums, log_psi, controls = DT * np.tri(KNOTS + 1, KNOTS, -1), 0.0, []
    for start, sigma, running, final in zip(x, problem.noise, (2.0, 1.0), (1.0, 0.0)):  # noqa: B905
        q = np.append(np.full(KNOTS, running * DT), final) * 2 / problem.temperature
        covariance, slope = sigma**2 * correlation, start * q @ sums
        growth = np.eye(KNOTS) + covariance @ (sums.T * q) @ sums
        controls.append(-np.linalg.solve(growth, covariance @ slope))
        log_psi -= 0.5 * (np.linalg.slogdet(growth)[1] + start**2 * q.sum() + slope @ controls[-1])
    return log_psi, np.transpose(controls)


def test_the_vectorised_sine_and_cosine_match_libm():
    for x in [0.0, *np.random.default_rng(0).normal(0, 30, 2000), *(np.arange(-9, 9) * np.pi / 2)]:
        assert abs(sin(x) - math.sin(x)) + abs(cos(x) - math.cos(x)) < 2e-15 * (1 + abs(x))


@pytest.mark.parametrize("noise_time", [0.0, 0.3])
@pytest.mark.parametrize("proposal", ["none", "controls", "policy"])
def test_any_importance_sampler_estimates_the_same_psi_and_control(problem, noise_time, proposal):
    problem.noise_time, x = noise_time, [0.5, -0.4, 0.0]
    log_psi, controls = gaussian_answer(problem, x)
    policy = (lambda x, t: -0.7 * x[:2]) if proposal == "policy" else None
    sampler = Sampler(problem, KNOTS, 100_001, policy=policy)
    if proposal == "controls":
        sampler.controls = np.random.default_rng(0).normal(0, 0.15, (KNOTS, 2))
    assert sampler.improve(x) == pytest.approx(controls[0], abs=0.03)
    assert sampler.estimate.log_psi == pytest.approx(log_psi, abs=0.02)
    if policy is None:
        assert sampler.controls == pytest.approx(controls, abs=0.04)


def test_annealed_iterations_reach_the_optimum_of_the_cold_problem(problem):
    x, sampler = [6.0, 4.0, 0.0], Sampler(problem, KNOTS, 4000, min_effective_samples=400)
    sampler.improve(x)
    first = sampler.estimate
    assert first.raw_effective_samples < 10
    assert 400 <= first.effective_samples < 440
    assert first.temperature > 3 * problem.temperature
    sampler.improve(x, iterations=15)
    assert sampler.estimate.temperature == problem.temperature
    assert sampler.controls == pytest.approx(gaussian_answer(problem, x)[1], abs=0.15)


def test_weights_match_scipy_at_any_scale():
    rng = np.random.default_rng(0)
    for scale in 10.0 ** rng.uniform(-20, 300, 60):
        costs, weights = scale * rng.normal(size=101), np.empty(101)
        costs[rng.integers(101, size=3)] = np.inf
        log_psi, _, size, temperature = weigh(costs, 2.0, 10.0, weights)
        assert log_psi == pytest.approx(logsumexp(-costs / 2) - math.log(101))
        assert weights == pytest.approx(softmax(-costs / temperature), abs=1e-9)
        assert size == pytest.approx(1 / (weights @ weights))
        assert size >= 10


@pytest.mark.parametrize("x", [[1, 1, 1e300], [1e100, 0, 0], [1e200, 0, 0]])
def test_huge_and_infinite_costs_give_finite_controls_and_poison_nothing(problem, x):
    problem.low, problem.high = np.full(2, -3.0), np.full(2, 3.0)
    sampler = Sampler(problem, KNOTS, 4000)
    assert (abs(sampler.step(x)) <= 3).all()
    assert (sampler.estimate.effective_samples == 0) == (x[0] == 1e200)
    problem.low, problem.high = np.full(2, -np.inf), np.full(2, np.inf)
    controls = gaussian_answer(problem, [0.5, 0.5])[1]
    assert sampler.improve([0.5, 0.5, 0], iterations=3) == pytest.approx(controls[0], abs=0.1)


@pytest.mark.parametrize("noise", [[1.5, 0.0], [0.0, 0.0]])
def test_a_control_without_noise_stays_as_it_is(problem, noise):
    problem.noise, x = np.array(noise), [0.5, 0.5, 0.0]
    sampler = Sampler(problem, KNOTS, 20_000)
    sampler.controls = [0.0, 0.25]
    expected = [gaussian_answer(problem, x)[1][0, 0], 0.25]
    assert sampler.improve(x) == pytest.approx(expected, abs=0.05)
    assert math.isfinite(sampler.estimate.log_psi)


def test_paths_follow_the_users_functions_and_a_seed_repeats(problem):
    starts = np.random.default_rng(0).normal(size=(131, 3))
    sampler = Sampler(problem, 45, 131, seed=4)
    batch = sampler.draw(starts, keep_paths=True)
    for s in (0, 64, 130):
        x, total = starts[s].copy(), 0.0
        for noise in sampler.unit_noise[..., s] * problem.noise:
            total += DT * bowl(x, noise, 0.0)
            drift(x, noise, 0.0, DT)
        assert batch.paths[-1, :, s] == pytest.approx(x)
        assert batch.costs[s] == pytest.approx(total + last(x))
    assert (Sampler(problem, 45, 131, seed=4).draw(starts).costs == batch.costs).all()


def test_delayed_choice():
    example = runpy.run_path(str(EXAMPLES / "delayed_choice.py"))
    for time_to_go in (2.0, 1.0, 0.5):
        for x in (-1.2, 0.3):
            sampled = example["sampled"](x, time_to_go, 400_000)
            assert sampled == pytest.approx(example["exact"](x, time_to_go), abs=0.035)
    late, early = (example["sampled"](0.3, time_to_go, 10**6) for time_to_go in (0.75, 1.25))
    assert late > 0 > early


def test_geometric_brownian_motion():
    example = runpy.run_path(str(EXAMPLES / "geometric_brownian.py"))
    trained = [example["polynomial"](degree, 3000) for degree in range(3)]
    batches = [example["judge"](p, 10_000) for p in (None, *trained, example["optimal"])]
    costs = [batch.costs.mean() for batch in batches]
    sizes = [batch.raw_effective_samples for batch in batches]
    assert costs == sorted(costs, reverse=True)
    assert sizes == sorted(sizes)
    assert costs[0] == pytest.approx(5 * (math.log(2) ** 2 + 1), rel=0.05)
    optimum = 5 / 11 * math.log(2) ** 2 + 0.5 * math.log(11)
    assert [-batch.log_psi for batch in batches] == pytest.approx([optimum] * 5, abs=0.04)
    assert batches[-1].costs.std() < 0.02 * batches[0].costs.std()


def test_pice_finds_riccatis_gains(problem):
    policy, x = LinearPolicy(problem, lambda x, t: x[:2], steps=KNOTS), [1.0, 1.0, 0.0]
    pice(problem, policy, x, KNOTS, iterations=25, samples=20_000, rate=0.3)
    value, price = 1.0, problem.temperature / (2 * problem.noise[0] ** 2)
    for k in reversed(range(1, KNOTS)):
        gain = value * DT / (price + value * DT**2)
        assert policy.parameters[k, 0] == pytest.approx([-gain, 0.0], abs=0.06)
        value = 2.0 * DT + value * (1 - DT * gain)


@pytest.mark.parametrize("kind", ["grid", "neural"])
def test_a_trained_policy_is_a_better_sampler_and_warm_start(problem, kind):
    x, policy = [1.5, 1.0, 0.0], NeuralPolicy(problem, hidden=[8])
    if kind == "grid":
        policy = GridPolicy(problem, -1, 2, [8, 8], lambda x, t: x[:2])
    training = pice(problem, policy, x, KNOTS, iterations=80, samples=500, rate=1.0)
    assert training.cost[-1] == pytest.approx(-0.5 * gaussian_answer(problem, x)[0], rel=0.1)
    plain, warm = Sampler(problem, KNOTS), Sampler(problem, KNOTS)
    assert warm.warm_start(policy, x)[-1, 0] < 0.8
    guided = Sampler(problem, KNOTS, policy=policy)
    cold, *better = (sampler.draw(x).raw_effective_samples for sampler in (plain, warm, guided))
    assert min(better) > 3 * cold


def test_the_networks_gradient_matches_differences(problem):
    rng, policy = np.random.default_rng(0), NeuralPolicy(problem, hidden=(5, 4))
    policy.parameters[:] = centre = rng.normal(0, 0.5, len(policy.parameters))
    x, pulls = rng.normal(size=(3, 3000)), rng.normal(size=(2, 3000))
    gradient = policy.gradient(x, pulls)
    for direction in rng.normal(0, 1e-3, (5, len(centre))):
        values = []
        for sign in (1, -1):
            policy.parameters[:] = centre + sign * direction
            values.append((pulls * policy(x)).sum())
        assert values[0] - values[1] == pytest.approx(2 * gradient @ direction, abs=2e-3)


def test_pice_outlives_paths_that_diverge():
    def cliff(x, u, t, dt):
        x[0] = x[0] + dt * u[0] if x[0] < 1.0 else math.nan

    problem = Problem(cliff, final_cost=lambda x: x[0] ** 2, states=1, noise=[3.0], dt=DT)
    policy = LinearPolicy(problem, lambda x, t: [1.0, x[0]])
    pice(problem, policy, [0.5], KNOTS, iterations=10)
    assert policy([0.5])[0] < -0.5
    with pytest.raises(InputError, match="Every path diverged"):
        pice(problem, policy, [2.0], KNOTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": 1}, "size of x"),
        ({"noise": [1.0]}, "number for each control"),
        ({"noise": [1.0, -1.0]}, "negative"),
        ({"dt": 0}, "`dt`"),
        ({"low": 1, "high": -1}, "No control"),
        ({"step": lambda x, u: None}, r"step\(x, u, t, dt\)"),
        ({"step": lambda x, u, t, dt: x}, "in place"),
        ({"step": lambda x, u, t, dt: drift(x, u, t, dt)}, "numba.njit"),
        ({"cost": lambda x, u, t: x}, "one number"),
    ],
)
def test_a_bad_problem_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        Problem(**{"step": drift, "states": 2, "noise": [1.0, 1.0], "dt": DT, **change})


def test_bad_calls_are_refused_with_their_cause(problem):
    x = [0.0, 0.0, 0.0]
    for message, call in {
        "`x`": lambda: Sampler(problem, 5).step([0.0, np.nan, 0.0]),
        r"shaped \(3,\)": lambda: Sampler(problem, 5).step([0.0]),
        "`horizon`": lambda: Sampler(problem, 0),
        "fewer samples": lambda: Sampler(problem, 10**4, 10**9),
        "must return controls": lambda: Sampler(problem, 5, policy=lambda x, t: x).step(x),
        "numpy's functions": lambda: LinearPolicy(problem, lambda x, t: [math.sin(x[0])]),
        "cells": lambda: GridPolicy(problem, 0, 1, [1000] * 3),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
