import numpy as np
import pytest
from rigs import arm, observe_wiggles, plant_for, simulated
from scipy.integrate import solve_ivp

from pi_control import Controller
from pi_control.dynamics.basis import evaluate_basis, input_moments
from pi_control.dynamics.rollout import EffortLimits, Start, empty_rollout
from pi_control.gp.posterior import Observation, update


def with_random_data(controller, rng):
    """Give every part of the model something to say."""
    model, gp = controller._model, controller._model.posterior
    scale = model.prior.torque_scale
    for _ in range(12):
        inputs = rng.normal(0, 0.7, len(gp.length_scales)) * gp.length_scales
        features = np.zeros((model.n, len(gp.weights)))
        update(gp, Observation(inputs, features, rng.normal(0, 0.03 * scale), np.zeros(model.n)))
    gp.weights[:] += 0.2 * gp.weight_root @ rng.normal(size=len(gp.weights))
    model.install(gp, controller._learner.validity.nearest_valid(gp, model.step.weights.copy()))
    return model


def converged_step(model, state, effort, disturbance):
    """The Jacobians are those of the implicit rule, so Newton's method must have settled."""
    (reference, policy, _), (path, _, spread) = (empty_rollout(1, model.n, model.m) for _ in "ab")
    reference.states[1, 2 * model.n :], size = effort, 2 * model.n + model.m
    start = Start(np.append(state, effort), np.zeros((size, size)), disturbance)
    unlimited = EffortLimits(*np.full((2, model.m), np.inf))
    for _ in range(6):
        model.roll_out(start, unlimited, (reference, policy), (path, spread), 0.02, propagate=True)
        reference.accelerations[:] = path.accelerations
    return model.step


def test_the_prior_follows_the_textbook_cart_pole():
    def slope(_, state, force=3.0, cart=0.5, rod=0.5, half=0.25):
        _, angle, speed, spin = state
        coupling = rod * half * np.cos(angle)
        mass = [[cart + rod, coupling], [coupling, 4 / 3 * rod * half**2]]
        load = [force + rod * half * spin**2 * np.sin(angle), -rod * 9.81 * half * np.sin(angle)]
        return [speed, spin, *np.linalg.solve(mass, load)]

    start = [0.1, 2.0, -0.5, 3.0]
    exact = solve_ivp(slope, (0, 0.4), start, rtol=1e-10).y[:, -1]
    errors = []
    for rate in (50, 100):
        efforts = np.full((round(0.4 * rate), 1), 3.0)
        prediction = Controller.from_config("cartpole", rate=rate).predict(
            start[:2], start[2:], efforts
        )
        errors.append(np.abs(prediction.mean[-1] - exact).max())
    assert errors[0] < 0.03
    assert errors[1] < errors[0] / 3.5  # second order


@pytest.mark.parametrize("prior", ["urdf", "inertia", "none"])
@pytest.mark.parametrize("rig", ["double_cartpole", "arm"])
@pytest.mark.parametrize("sticking", [False, True])
def test_jacobians_match_finite_differences(prior, rig, sticking):
    rng = np.random.default_rng(0)
    controller = arm(prior=prior) if rig == "arm" else Controller.from_config(rig, prior=prior)
    model = with_random_data(controller, rng)
    n, m, rigid = model.n, model.m, len(model.prior.basis.rigid_columns)
    weights = model.step.weights.copy()
    weights[rigid] = (3.0 if sticking else 0.002) * model.prior.torque_scale[0]
    model.install(model.posterior, weights)
    point = np.concatenate(
        [rng.uniform(-0.2, 0.2, n), rng.uniform(1, 2, n), rng.normal(size=m), np.zeros(n)]
    )
    point[n] = 0.001 if sticking else 3.0

    def step(x):
        return converged_step(model, x[: 2 * n], x[2 * n : -n], x[-n:])

    nudges = 1e-6 * np.eye(len(point))
    numeric = (
        np.array(
            [step(point + d).acceleration.copy() - step(point - d).acceleration for d in nudges]
        ).T
        / 2e-6
    )
    result = step(point)
    assert (abs(result.by_joint[2, 0]) < 1) == sticking
    analytic = np.hstack([result.jacobian, -result.inverse_mass])
    np.testing.assert_allclose(analytic, numeric, atol=1e-5, rtol=1e-5)


def test_sensitivity_to_the_weights_matches_finite_differences():
    rng = np.random.default_rng(1)
    model = with_random_data(arm(), rng)
    gp, weights = model.posterior, model.step.weights.copy()
    gp.coupling[:, :12] = rng.normal(0, 0.1, gp.coupling[:, :12].shape)
    arguments = (
        rng.uniform(0.1, 0.2, 8) * [1, 1, 1, 1, 9, 9, 9, 9],
        rng.normal(size=4),
        np.zeros(4),
    )

    def acceleration(change):
        model.install(gp, weights + change)
        return converged_step(model, *arguments).acceleration.copy()

    numeric = np.array([acceleration(-1e-6 * d) - acceleration(1e-6 * d) for d in gp.weight_root.T])
    model.install(gp, weights)
    analytic = converged_step(model, *arguments).persistent
    np.testing.assert_allclose(analytic, numeric.T / 2e-6, atol=1e-5, rtol=1e-5)


def test_moments_of_angles_match_monte_carlo():
    rng = np.random.default_rng(2)
    basis = Controller.from_config("double_cartpole", prior="none")._model.prior.basis
    point, root = rng.normal(size=7), rng.normal(0, 0.35, (7, 7))
    functions, size = np.zeros((2, len(basis.variables))), len(basis.inputs)
    mean, slope, covariance = np.zeros(size), np.zeros(size), np.zeros((size, size))
    evaluate_basis(point, 3, *functions)
    input_moments(basis, functions, root @ root.T, mean, slope, covariance)
    w = point + rng.normal(size=(400_000, 7)) @ root.T
    z = np.hstack([w[:, :1] ** 0, w, np.sin(w[:, :3]), np.cos(w[:, :3])])[:, basis.inputs]
    np.testing.assert_allclose(mean, z.mean(0), atol=0.007)
    np.testing.assert_allclose(covariance, np.cov(z.T), atol=0.012)


@pytest.mark.parametrize("feedback", [False, True])
def test_the_propagated_belief_matches_monte_carlo(feedback):
    """Each sample draws the weights once, the start once, and the white error at every step."""
    rng, knots, dt = np.random.default_rng(3), 10, 0.02
    controller, plant = simulated("cartpole")
    observe_wiggles(controller, plant, 2.0)
    model, gp = controller._model, controller._model.posterior
    weights = model.step.weights.copy()
    reference, policy, _ = empty_rollout(knots, 2, 1)
    path, _, spread = empty_rollout(knots, 2, 1)
    state = np.array([0.0, 0.5, 1.5, 2.0, 0.0])
    reference.states[:] = [*state[:4], 2.0]
    policy.gains[:] = feedback * np.array([-20.0, 1.0, -6.0, 0.3, 0.0])
    start = Start(state, np.diag([1e-5, 1e-5, 1e-4, 1e-4, 0.0]), np.zeros(2))
    unlimited = EffortLimits(np.array([np.inf]), np.array([np.inf]))
    model.roll_out(start, unlimited, (reference, policy), (path, spread), dt, propagate=True)

    ends = []
    for _ in range(1200):
        model.install(gp, weights + gp.weight_root @ rng.normal(size=len(weights)))
        x = state[:4] + np.sqrt(np.diag(start.covariance))[:4] * rng.normal(size=4)
        changes = np.diff(path.accelerations, axis=0, prepend=path.accelerations[:1])
        for k in range(knots):
            effort = 2.0 + policy.gains[k, :, :4] @ (x - state[:4])
            step = model.local(x, effort, np.zeros(2), dt, with_errors=True)
            white = min(2 * k + 1, 2.25) * step.white + np.diag((0.06 * changes[k]) ** 2)
            a = step.acceleration + np.linalg.cholesky(white) @ rng.normal(size=2)
            x = x + dt * np.append(x[2:] + 0.5 * dt * a, a)
        ends.append(x)
    std = np.sqrt(np.diag(spread.covariances[-1]))[:4]
    np.testing.assert_allclose(np.std(ends, axis=0), std, rtol=0.1)
    assert (np.abs(np.mean(ends, axis=0) - path.states[-1, :4]) < 0.2 * std).all()


def test_inertia_knows_g_and_nothing_of_the_drift():
    paper, full = (Controller.from_config("cartpole", prior=p) for p in ("inertia", "urdf"))
    q, v = [0.0, 1.0], [0.3, 4.0]
    np.testing.assert_allclose(paper.predict(q, v, [[0.0]]).mean[1, 2:], v)
    gains = [
        c._model.local(np.array(q + v), np.zeros(1), np.zeros(2), 1e-6).jacobian[:, 4].copy()
        for c in (paper, full)
    ]
    np.testing.assert_allclose(*gains, rtol=1e-4)


def test_none_takes_nothing_from_the_masses():
    prediction = arm(prior="none").predict(np.zeros(4), np.zeros(4), np.ones((3, 4)))
    assert prediction.mean.shape == (4, 8)
    assert not prediction.mean.any()
    assert (np.diag(prediction.cov[-1]) > 0).all()


def test_the_estimate_beats_the_sensors_and_finds_their_noise():
    controller = Controller.from_config("cartpole")
    plant = plant_for(controller, "cartpole", position_noise=0.01, velocity_noise=0.1)
    errors = []
    for k in range(300):
        effort = controller.step(k / 50, *plant.measure())
        state = controller._pipeline.filter.state
        errors.append([*controller.robot.difference(state[:2], plant.q), *(state[2:] - plant.v)])
        plant.advance(effort, 0.02)
    noise = np.array([0.01, 0.01, 0.1, 0.1])
    assert (np.std(errors[100:], axis=0) < [0.6, 0.6, 0.6, 1.15] * noise).all()
    np.testing.assert_allclose(controller._pipeline.filter.noise.std, noise, rtol=0.35)
