import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import torch
from rigs import UPRIGHT, Loop, arm, plant_for, simulated

from pi_control import Controller
from pi_control.costs.acceleration import Acceleration
from pi_control.costs.bounds import Bounds
from pi_control.costs.cost import Cost
from pi_control.costs.effort import Effort
from pi_control.costs.residual import Residual
from pi_control.costs.term import empty_quadratic
from pi_control.costs.tracking import Tracking, discount
from pi_control.dynamics.rollout import EffortLimits, Start, empty_rollout
from pi_control.numerics.box_qp import empty_box_qp, solve_box_qp
from pi_control.robot.robot import Layout
from pi_control.solvers.forward_backward.control_cost import adapt_control_cost
from pi_control.solvers.forward_backward.solver import ForwardBackward
from pi_control.solvers.forward_backward.sweep import sweep
from pi_control.solvers.plan import PlanningProblem
from pi_control.solvers.riccati import empty_riccati

N, M, DT = 2, 2, 0.05
LAYOUT = Layout(slice(0, 2), slice(2, 4), slice(4, 6), slice(0, 4), 6)
UNLIMITED = EffortLimits(np.full(M, 1e9), np.full(M, np.inf))


STATE_WEIGHTS, EFFORT_WEIGHTS = np.array([2.0, 1.0, 0.3, 0.1]), np.array([0.05, 0.2])


def quadratic_cost(knots, *others, change=(0.0, 0.0), wraps=(False,) * 4, reference=None):
    tracking = Tracking(STATE_WEIGHTS, np.array(wraps), 1.0, 0.1)
    reference = np.zeros((knots + 1, 3 * N)) if reference is None else reference
    return Cost((tracking, Effort(EFFORT_WEIGHTS, np.array(change)), *others), reference, DT)


def linear_path(jacobian, start, efforts):
    path = empty_rollout(len(efforts), N, M)[0]
    path.states[0, : 2 * N], path.jacobians[:] = start, jacobian
    for k, effort in enumerate(efforts):
        x = path.states[k, : 2 * N]
        a = path.accelerations[k] = jacobian @ np.append(x, effort)
        path.states[k + 1] = [*(x[:N] + DT * x[N:] + DT**2 / 2 * a), *(x[N:] + DT * a), *effort]
    return path


def swept(cost, path, order=2, damping=0.0, limits=UNLIMITED, covariances=None):
    knots = len(path.accelerations)
    _, policy, spread = empty_rollout(knots, N, M)
    covariances = spread.covariances if covariances is None else covariances
    expected = cost.knots(covariances, np.zeros((knots + 1, 2 * N, 2 * N)))
    work, quadratic = empty_riccati(2 * N, M), empty_quadratic(knots, N, M)
    cost.tracking.expect(expected)
    cost.expand(path, expected, quadratic)
    control_costs = np.tile(damping * np.eye(M), (knots, 1, 1))
    saving = sweep(work, quadratic, DT, control_costs, limits, path, order, policy)
    return policy, work, expected, saving


def test_the_sweep_solves_the_riccati_equation():
    rng = np.random.default_rng(0)
    jacobian, cost = rng.normal(size=(N, 2 * N + M)), quadratic_cost(400)
    lift = np.vstack([DT**2 / 2 * np.eye(N), DT * np.eye(N)])
    a = np.eye(2 * N) + DT * np.eye(2 * N, k=N) + lift @ jacobian[:, : 2 * N]
    b, r = lift @ jacobian[:, 2 * N :], DT * np.diag(EFFORT_WEIGHTS)
    riccati = scipy.linalg.solve_discrete_are(a, b, DT * np.diag(STATE_WEIGHTS), r)
    gains = -np.linalg.solve(r + b.T @ riccati @ b, b.T @ riccati @ a)
    policy, work, _, _ = swept(cost, linear_path(jacobian, np.zeros(2 * N), np.zeros((400, M))))
    np.testing.assert_allclose(policy.gains[0, :, : 2 * N], gains, rtol=1e-6)
    np.testing.assert_allclose(work.hessian[: 2 * N, : 2 * N], 2 * riccati, rtol=1e-6)


def test_one_sweep_reaches_the_optimum_with_every_quadratic_term():
    rng, knots = np.random.default_rng(1), 8
    jacobian, start = rng.normal(size=(N, 2 * N + M)), rng.normal(size=2 * N)
    cost = quadratic_cost(
        knots,
        Acceleration(np.array([0.02, 0.05])),
        Residual("mixed", LAYOUT, lambda q, v, u: q - 0.3 * v[:, ::-1] + 0.2 * u + 1.0),
        change=(0.3, 0.1),
        reference=rng.normal(size=(knots + 1, 3 * N)),
    )
    path = linear_path(jacobian, start, rng.normal(size=(knots, M)))
    policy, _, expected, saving = swept(cost, path)
    efforts = np.zeros((knots, M))
    for k in range(knots):
        error = linear_path(jacobian, start, efforts).states[k] - path.states[k]
        efforts[k] = path.states[k + 1, 2 * N :] + policy.corrections[k] + policy.gains[k] @ error

    def total(flat):
        return cost.value(linear_path(jacobian, start, flat.reshape(knots, M)), expected)

    best = scipy.optimize.minimize(total, np.zeros(knots * M), tol=1e-10)
    np.testing.assert_allclose(efforts.ravel(), best.x, atol=1e-4)
    assert cost.value(path, expected) - saving == pytest.approx(best.fun)


def test_order_one_is_the_gradient_of_the_whole_cost():
    """With limits, wrapped angles and a belief, against finite differences."""
    rng, knots = np.random.default_rng(2), 6
    jacobian, start = rng.normal(size=(N, 2 * N + M)), np.array([0.7, 5.0, -1.0, 0.4])
    roots = rng.normal(0, 0.1, (knots + 1, 6, 6))
    cost = quadratic_cost(
        knots,
        Acceleration(np.array([0.02, 0.05])),
        Bounds(np.full(4, 5.0), -(high := np.array([0.5, np.inf, 0.8, 9.0])), high),
        change=(0.3, 0.1),
        wraps=np.array([False, True, False, False]),
    )
    efforts = rng.normal(size=(knots, M))
    path = linear_path(jacobian, start, efforts)
    policy, _, expected, _ = swept(cost, path, 1, 3.0, covariances=roots @ roots.transpose(0, 2, 1))

    def total(flat):
        return cost.value(linear_path(jacobian, start, flat.reshape(knots, M)), expected)

    gradient = [
        (total(efforts.ravel() + d) - total(efforts.ravel() - d)) / 2e-6
        for d in 1e-6 * np.eye(knots * M)
    ]
    np.testing.assert_allclose(policy.corrections.ravel(), -np.array(gradient) / 3.0, atol=1e-6)
    assert not policy.gains.any()


def test_saturated_efforts_stay_in_the_box_and_get_no_gain():
    jacobian = np.hstack([np.zeros((N, 2 * N)), np.eye(M)])
    path = linear_path(jacobian, np.array([9.0, 0.01, 0.0, 0.0]), np.zeros((20, M)))
    policy = swept(quadratic_cost(20), path, limits=EffortLimits(np.ones(M), np.full(M, np.inf)))[0]
    assert policy.corrections[0, 0] == pytest.approx(-1.0)
    assert not policy.gains[0, 0].any()
    assert policy.gains[0, 1, 1] < 0


def test_desirability_matches_monte_carlo_and_autograd():
    rng, c = np.random.default_rng(3), 1.7
    weights, error, root = rng.uniform(0, 2, 4), rng.normal(0, 0.5, 4), rng.normal(0, 0.3, (4, 4))
    discounted = np.zeros((4, 4))
    log_determinant = discount(weights, root @ root.T, c, discounted)
    phi = np.exp(-0.5 * log_determinant - 0.5 * c * error @ discounted @ error)
    mean = torch.tensor(error, requires_grad=True)
    samples = mean + torch.tensor(rng.normal(size=(500_000, 4)) @ root.T)
    sampled = torch.exp(-0.5 * c * samples**2 @ torch.tensor(weights)).mean()
    sampled.backward()
    assert phi == pytest.approx(sampled.item(), rel=0.005)
    np.testing.assert_allclose(-phi * c * discounted @ error, mean.grad, atol=0.002)


def test_box_qp_matches_enumeration():
    rng = np.random.default_rng(4)
    for _ in range(100):
        qp, root = empty_box_qp(3), rng.normal(size=(3, 3))
        qp.hessian[:], qp.gradient[:] = root @ root.T + 0.01 * np.eye(3), rng.normal(0, 2, 3)
        qp.low[:] = rng.uniform(-1, 0.2, 3)
        qp.high[:] = qp.low + rng.uniform(0.1, 2, 3)
        solve_box_qp(qp)
        corners = []
        for sides in map(np.array, itertools.product([-1, 0, 1], repeat=3)):
            x, free = np.where(sides < 0, qp.low, qp.high) * (sides != 0), sides == 0
            x[free] = np.linalg.solve(
                qp.hessian[free][:, free], -(qp.gradient + qp.hessian @ x)[free]
            )
            if (qp.low <= x).all() and (x <= qp.high).all():
                corners.append(x)
        best = min(corners, key=lambda x, qp=qp: x @ (0.5 * qp.hessian @ x + qp.gradient))
        np.testing.assert_allclose(qp.solution, best, atol=1e-8)


def test_the_control_cost_follows_the_uncertainty_within_its_bounds():
    rng, limit, temperature = np.random.default_rng(5), np.array([4.0, 9.0]), 0.01
    jacobians, root = np.tile(rng.normal(size=(3, 8)), (3, 1, 1)), rng.normal(size=(3, 3))
    errors, out = np.array([0.0, 1.0, 1e9])[:, None, None] * (root @ root.T), np.zeros((3, 2, 2))
    adapt_control_cost(jacobians, errors, limit, temperature, (0.1, 5.0), out)
    out *= np.outer(limit, limit)
    inverse = np.linalg.pinv(jacobians[0, :, 6:] * limit)
    spread = inverse @ errors[1] @ inverse.T + temperature * np.eye(2)
    np.testing.assert_allclose(out[1], 0.1 * np.eye(2) + 5.0 * temperature * np.linalg.inv(spread))
    np.testing.assert_allclose(out[[0, 2]], [5.1 * np.eye(2), 0.1 * np.eye(2)], atol=1e-6)


def planned(order, sweeps, restarts=False, steps=1, speed=0.0):
    controller = Controller.from_config(
        "cartpole",
        temperature=1.0,
        sweep_order=order,
        sweeps=sweeps,
        restarts=restarts,
        propagate_uncertainty=False,
    )
    planner = ForwardBackward(controller._model, np.random.default_rng(0))
    cost = controller._mpc.objective.cost(np.tile([*UPRIGHT, 0, 0, 0, 0], (61, 1)))
    start = Start(np.array([0.0, 0.0, 0.0, speed, 0.0]), np.zeros((5, 5)), np.zeros(2))
    limits = EffortLimits(np.array([10.0]), np.array([np.inf]))
    problem = PlanningProblem(start, cost, limits, controller.settings)
    return [planner.plan(problem, 0, lambda: True).cost for _ in range(steps)][-1]


def test_both_orders_descend_and_curvature_gets_further():
    assert planned(2, 30) < planned(1, 30) < planned(1, 1)


def test_restarts_leave_a_local_minimum():
    ratios = [
        planned(2, 2, True, 60, speed) / planned(2, 2, False, 60, speed) for speed in (-4, 2, 6)
    ]
    assert min(ratios) < 0.98
    assert max(ratios) < 1.0001


def test_without_budget_the_last_plan_and_its_gains_go_on():
    controller, plant = simulated("cartpole")
    for k in range(200):
        effort = controller.step(k / 50, *plant.measure(), in_budget=lambda k=k: k < 170)
        plant.advance(effort, 0.02)
    assert abs(controller.robot.difference(plant.q, UPRIGHT)[1]) < 0.1


def test_a_failed_planner_stops_the_rig_and_latches():
    controller = arm()
    loop = Loop(controller, plant_for(controller)).probe().run(0.5)
    controller.tune(learning=False)
    controller._model.step.alpha[:] = controller._model.step.weights[:] = np.nan
    holding, efforts = loop.efforts[-1], loop.run(0.4).efforts
    assert "no finite plan" in controller.fault
    assert not controller._learner.enabled
    np.testing.assert_allclose(efforts[-1], holding, atol=4.1)
