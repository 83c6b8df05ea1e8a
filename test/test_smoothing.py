import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm

from pi_control import InputError
from pi_control.smoothing import (
    analytic,
    estimate_gradient,
    smoothed_gradient,
    smoothed_linearisation,
)

ORDERS = "zeroth", "first", "alpha"


def step(x):
    return x[:, 0] > 0


def repeated(f, grad, order, x=(0.0,), **options):
    rng = np.random.default_rng(0)
    options = {"samples": 1000, "order": order, "grad": grad, "rng": rng, **options}
    return np.array([smoothed_gradient(f, x, 1.0, **options) for _ in range(200)])


@pytest.mark.parametrize("x", [-1.3, 0.0, 0.4])
def test_gaussian_closed_forms_match_quadrature(x):
    sigma = 0.7
    cases = [
        (analytic.gaussian_step(x, sigma), lambda y: y > 0),
        (analytic.gaussian_ramp(x, sigma), lambda y: max(y, 0)),
        (analytic.gaussian_clip(x, -0.5, 1.0, sigma), lambda y: min(max(y, -0.5), 1.0)),
    ]
    for result, f in cases:

        def integrand(y, power, f=f):
            return f(y) * norm.pdf(y, x, sigma) * ((y - x) / sigma**2) ** power

        expected = [quad(integrand, -9, 9, (power,), points=[-0.5, 0, 1])[0] for power in (0, 1)]
        np.testing.assert_allclose(result, expected, atol=1e-9)


@pytest.mark.parametrize("u", [-3.0, -0.1, 0.0, 0.5])
def test_the_barrier_is_convolution_with_its_kernel(u):
    s = 40.0  # h k κ
    width = s**-0.5
    kernel = analytic.barrier_kernel
    assert kernel(u, width) == pytest.approx(math.sqrt(4 * s / (s * u * u + 4) ** 3))
    assert quad(kernel, -np.inf, np.inf, (width,))[0] == pytest.approx(1.0)
    value, slope = analytic.barrier_ramp(u, width)
    assert value == pytest.approx(brentq(lambda y: s * (y - u) - 1 / y, 1e-9, 9))
    assert value == pytest.approx(quad(lambda w: (u + w) * kernel(w, width), -u, np.inf)[0])
    assert slope == pytest.approx(quad(kernel, -u, np.inf, (width,))[0])


@pytest.mark.parametrize("order", ORDERS)
def test_each_order_finds_a_smooth_gradient_and_knows_its_variance(order):
    x, sigma = np.array([0.3, -1.0, 2.0]), np.array([0.5, 0.2, 1.0])
    options = {"samples": 2000, "order": order, "grad": np.cos, "bias_bound": 10.0}
    estimates = [
        estimate_gradient(lambda p: 1e6 + np.sin(p).sum(1), x, sigma, rng=seed, **options)
        for seed in range(200)
    ]
    gradients, variances, _ = np.transpose(estimates, (1, 0, 2))
    error = gradients.mean(0) - np.cos(x) * np.exp(-0.5 * sigma**2)
    assert (np.abs(error) < 4 * gradients.std(0) / math.sqrt(200)).all()
    np.testing.assert_allclose(variances.mean(0), gradients.var(0), rtol=0.35)


def test_zeroth_order_is_unbiased_with_few_samples():
    estimates = repeated(lambda x: x.sum(1), None, "zeroth", np.zeros(40), samples=3)
    assert estimates.mean() == pytest.approx(1.0, abs=0.15)


def test_on_a_step_first_order_is_sure_and_wrong_and_alpha_keeps_its_bound():
    truth = norm.pdf(0.0)
    first = estimate_gradient(step, 0.0, 1.0, samples=99, order="first", grad=np.zeros_like, rng=0)
    assert first.gradient == 0.0 and first.variance == 0.0
    assert repeated(step, None, "zeroth").mean() == pytest.approx(truth, rel=0.01)
    assert repeated(step, np.zeros_like, "alpha").mean() == pytest.approx(truth, rel=0.06)
    for bound in 0.03, 0.1:
        errors = repeated(step, np.zeros_like, "alpha", bias_bound=bound) - truth
        assert np.mean(np.abs(errors) <= bound) > 0.94


def test_under_stiff_contact_first_order_is_the_noisier_and_alpha_is_not():
    force, slope = lambda x: np.clip(100 * x, -0.5, 0.5), lambda x: 100.0 * (np.abs(x) < 0.005)
    rms = {o: np.sqrt(np.mean((repeated(force, slope, o) - norm.pdf(0)) ** 2)) for o in ORDERS}
    assert rms["first"] > 10 * rms["zeroth"] and rms["alpha"] < 1.3 * rms["zeroth"]


def test_alpha_is_chosen_for_each_coordinate():
    def run(bound):
        f, grad = lambda x: step(x) + x[:, 1], lambda x: np.tile([0.0, 1.0], (len(x), 1))
        options = {"samples": 5000, "order": "alpha", "grad": grad, "bias_bound": bound}
        return estimate_gradient(f, [0, 0], 1.0, rng=1, **options)

    estimate = run(0.1)
    assert estimate.alpha[0] < 0.25 and estimate.alpha[1] == 1.0
    assert estimate.gradient[1] == pytest.approx(1.0, abs=1e-12)
    assert run(0.0).alpha.tolist() == [0, 0] and run(math.inf).alpha.tolist() == [1, 1]


def test_least_squares_is_exact_on_a_line_and_converges_on_a_ramp():
    matrix = np.random.default_rng(0).normal(size=(4, 3))
    line = smoothed_linearisation(
        lambda x: x @ matrix.T + 2, [1, 2, 3], [1, 0.1, 5], samples=4, rng=0
    )
    np.testing.assert_allclose(line[0], matrix @ [1, 2, 3] + 2)
    np.testing.assert_allclose(line[1], matrix)
    ramp = smoothed_linearisation(lambda x: x[:, 0].clip(0), 0.2, 0.5, samples=200_000, rng=0)
    np.testing.assert_allclose([ramp[0], *ramp[1]], analytic.gaussian_ramp(0.2, 0.5), rtol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"order": "zero"}, "Did you mean 'zeroth'"),
        ({"order": "first", "grad": None}, "needs `grad`"),
        ({"sigma": 0.0}, "above zero"),
        ({"sigma": [1, 2, 3]}, "one for each coordinate"),
        ({"x": [0.0, np.nan]}, "finite"),
        ({"samples": 1}, "`samples`"),
        ({"samples": 10**10}, "`samples`"),
        ({"bias_bound": -1}, "`bias_bound`"),
        ({"f": np.sum}, "for each of the 10 points"),
        ({"f": lambda x: np.full(len(x), np.inf)}, "finite"),
        ({"grad": lambda x: x.T}, "`grad`"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"f": step, "x": [0, 0], "sigma": 1, "samples": 10, "order": "alpha", "grad": np.sign}
    with pytest.raises(InputError, match=message):
        smoothed_gradient(**{**good, **change}, rng=0)
