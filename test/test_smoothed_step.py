import numpy as np
import pytest
from scipy.stats import norm

from pi_control import Controller
from pi_control.dynamics.rollout import EffortLimits, Start, empty_rollout

DT = 0.002  # so short that the rigid body is all but linear over a step


def cart(coulomb):
    """A function from (q, v, u) and σ to the cart-pole's accelerations and their Jacobian."""
    model = Controller.from_config("cartpole")._model
    rigid = len(model.step.basis.rigid_columns)
    model.step.weights[rigid : rigid + 2] = coulomb, 0.0
    unlimited = EffortLimits(np.full(1, np.inf), np.full(1, np.inf))

    def step(point, sigma):
        (reference, policy, _), (path, _, spread) = empty_rollout(1, 2, 1), empty_rollout(1, 2, 1)
        reference.states[1], start = point, Start(point, np.zeros((5, 5)), np.zeros(2))
        smoothing = np.array([[-2.0, 2.0, sigma], [-np.inf, np.inf, sigma]])
        arguments = start, unlimited, (reference, policy), (path, spread), DT
        for _ in range(3):
            model.roll_out(*arguments, planning=True, smoothing=smoothing)
            reference.accelerations[:] = path.accelerations
        return path.accelerations[0], path.jacobians[0]

    return step


@pytest.mark.parametrize(
    ("coulomb", "q", "v"),
    [(5.0, 0.0, 0.0), (5.0, 0.0, 0.03), (0.0, 2.0, -0.01), (0.0, -2.0, -0.02)],
)
def test_the_smoothed_slope_is_that_of_the_mean_of_exact_steps(coulomb, q, v):
    step, point, sigma = cart(coulomb), np.array([q, 0.0, v, 0.0, 0.0]), 0.02
    free = cart(0.0)(0 * point, sigma)[1][:, 4]
    force_sigma, z = sigma / (DT * free[0]), np.linspace(-5, 5, 201)
    exact = np.array([step(point + np.eye(5)[4] * force_sigma * w, 1e-9)[0] for w in z])
    stein = (z * norm.pdf(z) * (z[1] - z[0])) @ exact / force_sigma
    assert 0.1 < stein[0] / free[0] < 0.9
    np.testing.assert_allclose(step(point, sigma)[1][:, 4], stein, rtol=0.01)


def test_a_cart_ends_at_rest_on_the_stop_and_the_sharp_jacobian_says_so():
    step, point = cart(0.0), np.array([1.9985, 0.3, 1.0, 0.0, 2.0])
    first, jacobian = step(point, 1e-9)
    speed = point[2] + DT * first[0]
    assert point[0] + DT * (0.5 * point[2] + speed) == pytest.approx(2.0, abs=1e-9)
    differences = [step(point + h, 1e-9)[0] - step(point - h, 1e-9)[0] for h in 1e-6 * np.eye(5)]
    # A stop leaves a thousandth of the free slopes, which here reach 125.
    np.testing.assert_allclose(jacobian[0], np.array(differences)[:, 0] / 2e-6, 0.01, atol=0.2)
    assert step(np.array([2.0, 0.0, 0.0, 0.0, 9.0]), 1e-9)[0][0] == pytest.approx(0.0, abs=1e-9)


def test_the_parameter_makes_a_plan_end_at_the_stop_that_it_cannot_avoid():
    def farthest(smoothing):
        controller = Controller.from_config("cartpole", smoothing=smoothing)
        controller.step(0.0, [1.8, 0.0], [4.0, 0.0])
        return controller.plan.path.states[:, 0].max()

    assert farthest(0.0) > 2.15 and 1.99 < farthest(0.05) < 2.04
