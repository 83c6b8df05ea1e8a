"""`solver: sampling` and keep-out spheres, on the learned model."""

import numpy as np
import pytest
from rigs import PUMA_POSE, UPRIGHT, Loop, arm, observe_wiggles, plant_for, reach, simulated

from pi_control import Controller, InputError
from pi_control.robot.kinematics import Frame
from pi_control.solvers.sampling import Sampler

# The nearest that the arm can get to the goal along this sphere's surface is a local minimum.
START, GOAL = (-0.8, 1.4, -1.2, 0, 0, 0), [-0.6, 0.5, -1.1, 0, 0, 0]
SPHERE = np.array([0.17, -0.27, 1.4, 0.22])


def clearance(plant, positions, sphere):
    places = np.array([plant.frame.pose(q)[:3, 3] for q in positions])
    return np.linalg.norm(places - sphere[:3], axis=1).min() - sphere[3]


def assert_samples_follow_the_model(controller, x, efforts):
    controller.tune(sampling_noise=0.0)
    sampler = Sampler(controller.sampling_problem(), len(efforts), 11)
    sampler.controls = efforts
    paths = sampler.draw(x, keep_paths=True).paths
    expected, n = [x], len(x) // 2
    for effort in efforts:  # not `predict`, whose mean also depends on the spread
        a = controller._model.local(expected[-1], effort, np.zeros(n), 0.02).acceleration
        q, v = np.split(expected[-1], 2)
        expected.append(np.append(q + 0.02 * v + 0.0002 * a, v + 0.02 * a))
    expected = np.array(expected)
    assert abs(paths - expected[..., None]).max() < 0.01 * abs(expected - x).max()


@pytest.mark.parametrize("prior", ["urdf", "inertia", "none"])
def test_samples_follow_the_learned_cart_pole(prior):
    controller, plant = simulated("cartpole", prior=prior, refit_period=3600)
    observe_wiggles(controller, plant, 2.0)
    assert controller._model.posterior.held[0] > 5
    efforts = 3 * np.sin(np.arange(15) / 3)[:, None]
    assert_samples_follow_the_model(controller, np.array([0.1, 0.4, 0.5, -1.0]), efforts)


def test_samples_follow_an_arm_whose_joints_are_out_of_order():
    controller = arm()
    loop = Loop(controller, plant_for(controller, coulomb=(0.3,))).run(0.6, [0.5, 0.4, 0.1, -0.3])
    x = np.append(loop.plant.q, [0.3, -0.2, 0.1, 0.4])
    efforts = controller._model.holding_effort(x[:4]) + np.outer(
        np.arange(10), [0.1, 0.2, -0.2, 0.2]
    )
    assert_samples_follow_the_model(controller, x, efforts)


@pytest.mark.parametrize("link", ["tool", "upper", "base"])
def test_batched_places_match_forward_kinematics(link):
    robot = arm().robot
    frame, poses = Frame(robot, link), robot.sample_positions(9)
    expected = np.array([frame.pose(q)[:3, 3] for q in poses])
    assert frame.positions(poses) == pytest.approx(expected, abs=1e-12)
    assert frame.positions(poses[:1]) == pytest.approx(expected[:1], abs=1e-12)


def test_the_keep_out_jacobian_matches_differences():
    (keep_out,) = arm(keep_out=[[0.6, 0, 0, 0.4], [0.5, 0.3, 0, 0.5]])._mpc.objective.keep_out
    rng = np.random.default_rng(0)
    (q, v, u), change = rng.normal(0, 0.2, (3, 6, 4)), rng.normal(0, 1e-6, (6, 4))
    slope = np.einsum("rki,ri->rk", keep_out.jacobian(q, v, u)[..., :4], change)
    assert slope.any()
    difference = keep_out.residual(q + change, v, u) - keep_out.residual(q - change, v, u)
    assert difference == pytest.approx(2 * slope, rel=1e-5)


def test_sampling_swings_up_the_cart_pole():
    controller, plant = simulated("cartpole", solver="sampling", refit_period=3600)
    assert reach(controller, plant, UPRIGHT, 4.0).success_s
    assert 5 <= controller.diagnostics()["effective_sample_size"] <= 125
    assert not controller.plan.policy.gains.any()


@pytest.mark.parametrize("solver", ["forward_backward", "sampling"])
def test_both_solvers_keep_out_and_only_sampling_gets_round(solver):
    options = {"solver": solver, "keep_out": SPHERE, "refit_period": 3600}
    controller, plant = simulated("puma560", scenario={"start": START}, **options)
    trial = reach(controller, plant, GOAL, 5.0 if solver == "sampling" else 2.0)
    assert clearance(plant, trial.positions, SPHERE) > 0.01
    assert trial.distances_m[-1] < 0.002 if solver == "sampling" else trial.distances_m[-1] > 0.4
    reported = controller.diagnostics()["keep_out_clearance_m"]
    assert reported == pytest.approx(clearance(plant, [plant.q], SPHERE), abs=0.01)
    assert not controller.fault


@pytest.mark.parametrize("solver", ["forward_backward", "sampling"])
def test_a_sphere_set_over_the_goal_wins_until_it_is_removed(solver):
    loop = Loop(*simulated("puma560", solver=solver, refit_period=3600)).run(0.06, PUMA_POSE)
    sphere = np.append(loop.plant.frame.pose(PUMA_POSE)[:3, 3], 0.06)
    loop.controller.tune(keep_out=sphere)
    assert clearance(loop.plant, loop.run(1.5).positions, sphere) > 0.01
    with pytest.raises(InputError, match="cannot see"):
        loop.controller.compose(PUMA_POSE)
    loop.controller.tune(keep_out=[])
    assert loop.run(1.0).plant.q == pytest.approx(PUMA_POSE, abs=0.01)


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
def test_both_ends_of_the_ranges_give_finite_efforts_in_the_limits(rig):
    loop = Loop(*simulated(rig, solver="sampling", refit_period=3600))
    ends = {
        "sampling_noise": (0, 1),
        "samples": (2, 101),
        "sampling_iterations": (1, 2),
        "temperature": (1e-4, 1),
        "horizon": (2, 400),
        "position_weight": (0, 10),
        "keep_out": ([], [0, 0, 1, 100]),
    }
    rng = np.random.default_rng(0)
    for _ in range(16):
        loop.controller.tune(**{name: pair[rng.integers(2)] for name, pair in ends.items()})
        loop.run(0.02)
    assert (np.abs(loop.efforts) <= loop.controller.robot.max_effort).all()
    assert not loop.controller.fault


@pytest.mark.parametrize(
    ("spheres", "message"),
    [
        ([1, 2, 3], "four numbers"),
        ([[1, 2], [3, 4]], "four numbers"),
        ([0, 0, 1, -1], "negative radius"),
        ([500, 0, 800, 150], "in metres"),
        ([0, 0, 1, np.nan], "finite"),
        ("0 0 1 0.1", "must be a list"),
        ([0, 0, 1, 0.1] * 101, "over 100 spheres"),
    ],
)
def test_bad_spheres_are_refused_with_their_cause(spheres, message):
    with pytest.raises(InputError, match=message):
        Controller.from_config("puma560", keep_out=spheres)


def test_sampled_efforts_keep_the_poles_tip_out_of_a_sphere():
    sphere = np.array([0.8, 0.0, 0.0, 0.3])
    controller, plant = simulated("cartpole", solver="sampling", refit_period=3600)
    sphere[2] = plant.frame.pose(np.zeros(2))[2, 3]
    controller.tune(keep_out=sphere, **{"joint.pole.weight": 5})
    trial = reach(controller, plant, [0.8, 0.0], 2.0)
    assert 0 < clearance(plant, trial.positions, sphere) < 0.2
