import math
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import nnls

from pi_control import Controller, InputError
from pi_control.control.pushing import joint_path
from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box, disc, polygon
from pi_control.smoothing.analytic import barrier_ramp
from pi_control.solvers.contact.rrt import search_push
from pi_control.solvers.contact.trajectory import optimise_push

EXAMPLES = Path(__file__).parents[1] / "examples" / "contact"
BOX, START = box(0.1, 0.1), [-0.12, 0.0, 0.0, 0.0, 0.0]
WALL = box(0.04, 0.3), (0.15, 0.0, 0.0)


def jostled(seed, steps=60):
    """A scene, and the states and commands of a pusher that shoves its objects about."""
    rng, triangle = np.random.default_rng(seed), polygon([[0.05, 0], [-0.03, 0.04], [-0.03, -0.04]])
    scene = Scene([BOX, triangle, disc(0.03)], [(box(0.04, 1), (0.2, 0, 0.1))], friction=0.5)
    q = np.array([-0.065, 0, 0, 0, 0, 0.095, 0.03, 0.3, 0.09, -0.06, 0]) + rng.normal(0, 1e-3, 11)
    for _ in range(steps):
        toward = q[2:4] + np.array([0.02, 0.0]) - q[:2]
        command = q[:2] + 0.004 * toward / np.linalg.norm(toward) + rng.normal(0, 0.002, 2)
        yield scene, q, command
        q = scene.step(q, command)


def box_gap(points, pose, half):
    """From the pusher to a sharp box."""
    local = (points @ [1, 1j] - (pose[..., 0] + 1j * pose[..., 1])) * np.exp(-1j * pose[..., 2])
    beyond = np.abs([local.real, local.imag]).T - half
    return np.hypot(*beyond.clip(0).T) + beyond.max(axis=-1).clip(max=0) - 0.01


def test_friction_radii_are_the_mean_distance_from_the_centre():
    assert disc(0.3).friction_radius == pytest.approx(0.2, rel=1e-4)
    square = (math.sqrt(2) + math.asinh(1)) / 6
    assert box(1, 1).friction_radius == pytest.approx(square, rel=1e-3)
    closed_clockwise = polygon([[0.5, 0.5], [0.5, -0.5], [-0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
    assert closed_clockwise.friction_radius == pytest.approx(box(1, 1).friction_radius)


@pytest.mark.parametrize("command", [-0.05, 0.001, 0.03])
def test_a_pusher_at_a_wall_follows_the_closed_form(command):
    scene = Scene([], [(box(0.2, 1), (-0.11, 0, 0))], friction=0.0)
    assert scene.step([0.02, 0], [command, 0])[0] == pytest.approx(max(command, 0), abs=1e-8)
    state, _, by_command = scene.linearise([0.02, 0], [command, 0], 0.01)
    np.testing.assert_allclose([state[0], by_command[0, 0]], barrier_ramp(command, 0.01), 1e-4)


def test_a_sticking_push_turns_the_box_as_the_limit_surface_says():
    """Lynch, Maekawa and Tanie (1992), for a contact at (x, y) that moves by (1, 0)."""
    x, y, c2, push = -0.05, 0.01, BOX.friction_radius**2, 1e-5
    moved = Scene([BOX], friction=1.0, drag=1.0).step([-0.06, y, 0, 0, 0], [-0.06 + push, y])
    vx, vy = np.array([c2 + x * x, x * y]) / (c2 + x * x + y * y)
    np.testing.assert_allclose(moved[2:] / push, [vx, vy, (x * vy - y * vx) / c2], rtol=2e-3)


def test_a_sliding_push_acts_along_the_edge_of_the_friction_cone():
    moved = Scene([BOX], friction=0.2).step([-0.06, 0, 0, 0, 0], [-0.059, 0.003])
    assert moved[3] / moved[2] == pytest.approx(0.2, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_step_solves_its_quadratic_program(seed):
    for scene, q, command in jostled(seed):
        result, geometry = scene.step(q, command), scene.model.geometry
        rows = np.zeros((len(geometry.rows), len(q) + 1))
        np.put_along_axis(rows, geometry.row_columns, geometry.rows, axis=1)
        root, free = np.sqrt(scene.model.resistance), np.append(command - q[:2], 0 * q[2:])
        rows, slack = rows[:, :-1] / root, geometry.gaps.repeat(2) + rows[:, :-1] @ free
        # Lawson and Hanson's least-distance programming.
        matrix, last = np.vstack([rows.T, -slack]), np.eye(len(q) + 1)[-1]
        residual = matrix @ nnls(matrix, last)[0] - last
        np.testing.assert_allclose(
            result, q + free - residual[:-1] / residual[-1] / root, atol=2e-6
        )
        assert geometry.gaps.min() > -3e-4
    assert np.abs(q[[2, 5, 8]] - [0, 0.095, 0.09]).min() > 0.005  # all three were moved


@pytest.mark.parametrize("smoothing", [0.0, 1e-4, 3e-3])
def test_derivatives_match_differences(smoothing):
    errors = []
    for scene, q, command in list(jostled(0))[::4]:
        point, h = np.append(q, command), 1e-6
        ends = [
            [scene.step(p[:-2], p[-2:], smoothing) for p in point + sign * h * np.eye(13)]
            for sign in (1, -1)
        ]
        jacobian = np.hstack(scene.linearise(q, command, smoothing)[1:])
        errors.append(
            np.abs(np.subtract(*ends).T / (2 * h) - jacobian).max() / np.abs(jacobian).max()
        )
    # The exact model has kinks, and a difference can straddle one.
    assert np.quantile(errors, 1.0 if smoothing else 0.8) < 1e-3


def test_equal_boxes_in_a_row_push_each_other_and_a_long_step_does_not_tunnel():
    scene = Scene([BOX, BOX], [(box(0.01, 1), (0.305, 0, 0))])
    states = scene.roll_out([*START, 0.11, 0, 0], np.tile([2.0, 0.0], (3, 1)))
    np.testing.assert_allclose(states[-1], [0.09, 0, 0.15, 0, 0, 0.25, 0, 0], atol=1e-5)


def test_the_optimiser_keeps_its_limits_and_moves_one_object_by_another():
    scene = Scene([BOX, disc(0.04)], workspace=[[-0.2, -0.03], [0.5, 0.03]])
    plan = optimise_push(scene, [*START, 0.12, 0, 0], [None, (0.25, 0.02)], max_step=0.005)
    assert plan.reached and np.abs(plan.commands[:, 1]).max() <= 0.03
    assert np.abs(np.diff(plan.commands, axis=0)).max() <= 0.005 + 1e-12


@pytest.mark.parametrize("seed", range(6))
def test_the_search_reaches_goals_and_travels_clear_of_everything(seed):
    goal = np.random.default_rng(seed).uniform(-1, 1, 3) * [0.04, 0.1, math.pi] + [0.32, 0, 0]
    scene = Scene([BOX], [WALL], workspace=[[-0.3, -0.2], [0.6, 0.45]])
    plan = search_push(scene, START, goal, seed=seed, candidates=1, timeout=60)
    states = scene.roll_out(START, plan.commands)
    assert plan.reached and np.array_equal(states, plan.states)
    assert np.hypot(*(states[-1, 2:4] - goal[:2])) <= 0.005
    assert abs(math.remainder(states[-1, 4] - goal[2], math.tau)) <= 0.05
    assert (states[:, :2] >= [-0.301, -0.201]).all() and (states[:, :2] <= [0.601, 0.451]).all()
    middles = 0.5 * (states[1:] + states[:-1])
    assert box_gap(middles[:, :2], middles[:, 2:], [0.05, 0.05]).min() > -1e-3
    assert box_gap(middles[:, :2], np.array(WALL[1]), [0.02, 0.15]).min() > -1e-3


def test_a_seed_repeats_and_more_candidates_give_a_sturdier_plan():
    scene, goal = Scene([BOX]), [-0.1, 0.2, 2.0]
    one, again, many = (
        search_push(scene, START, goal, candidates=k, timeout=60) for k in (1, 1, 9)
    )
    assert np.array_equal(one.commands, again.commands) and many.spread < one.spread


def test_a_pusher_that_is_walled_in_gets_a_plan_that_says_it_failed():
    poses = [(-0.25, 0, 0), (-0.15, 0, 0), (-0.2, 0.05, math.pi / 2), (-0.2, -0.05, math.pi / 2)]
    scene = Scene([BOX], [(box(0.01, 0.11), pose) for pose in poses])
    plan = search_push(scene, [-0.2, 0, 0, 0, 0], [0.1, 0.0], timeout=0.2)
    assert not plan.reached and plan.distance == pytest.approx(0.1)
    assert np.abs(plan.states[:, :2] - [-0.2, 0]).max() < 0.04


def test_a_goal_that_is_met_needs_no_motion():
    plan = search_push(Scene([BOX]), START, [0.001, 0.0, math.tau])
    assert plan.reached and plan.timed()[1].tolist() == [START[:2]]


def test_an_arm_gets_a_trajectory_that_its_controller_accepts():
    controller, q = Controller.from_config("puma560"), np.array([0, 0.6, -2.9, 0, -0.8, 0])
    pose = controller.end_effector.pose(q)
    x, y = pose[:2, 3]
    plan = search_push(Scene([BOX]), [x, y, x, y + 0.1, 0], [x - 0.03, y + 0.05, 0.5], candidates=3)
    times, points = plan.timed(push_speed=0.03, travel_speed=0.1)
    speeds = np.linalg.norm(np.diff(points, axis=0), axis=1) / np.diff(times)
    assert 0.09 < speeds.max() <= 0.1 + 1e-9
    path = joint_path(controller, points, q)
    controller.set_trajectory(times, path)
    poses = np.array([controller.end_effector.pose(row) for row in path])
    np.testing.assert_allclose(poses[:, :2, 3], points, atol=1e-4)
    assert np.abs(poses[:, :3, :3] - pose[:3, :3]).max() < 1e-3
    assert np.abs(poses[:, 2, 3] - pose[2, 3]).max() < 1e-4
    with pytest.raises(InputError, match="Start the plan from there"):
        joint_path(controller, points + 0.05, q)
    with pytest.raises(InputError, match="Narrow the `workspace`"):
        joint_path(controller, np.linspace([x, y], [x + 1, y], 200), q)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: box(0.1, -1), "`width`"),
        (lambda: polygon([[1, 1], [-1, 1], [0.5, 0.4], [1, -1], [-1, -1]]), "convex"),
        (lambda: polygon([[1, 1], [2, 1], [1, 2]]), "centre of mass"),
        (lambda: Scene(BOX), "list of shapes"),
        (lambda: Scene([BOX], [BOX]), "list of shapes"),
        (lambda: Scene([BOX] * 9), "up to 8"),
        (lambda: Scene([BOX], workspace=[[1, 1], [0, 0]]), "low"),
        (lambda: Scene([BOX]).step([0, 0, 0], [0, 0]), "5 numbers"),
        (lambda: search_push(Scene([BOX]), [0] * 5, [0.1, 0]), "the pusher overlaps object 0"),
        (lambda: search_push(Scene([BOX], [WALL]), START, [0.15, 0, 0]), "overlaps obstacle 0"),
        (lambda: search_push(Scene([BOX]), START, [0, np.nan]), "finite"),
        (lambda: search_push(Scene([BOX]), START, [0, 1], metric="euclid"), "'euclidean'"),
        (lambda: optimise_push(Scene([BOX]), START, None), "Not all"),
        (lambda: optimise_push(Scene([BOX]), START, [0, 1], knots=10**6), "`knots`"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_controller_does_not_import_contact_planning():
    code = "import sys, pi_control.control.controller; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pi_control.solvers.forward_backward.sweep" in modules
    assert not [name for name in modules if name.startswith("pi_control") and "contact" in name]


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name):
        results = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / "out" / f"{name}.png").exists()
        return results

    return run


def test_example_barrier_kernel(example):
    assert example("barrier_kernel")["difference_m"] < 1e-7


def test_example_estimators(example):
    results = example("estimators")["results"]
    assert (results["first"][-1] == -1).all() and np.abs(results["alpha"]).mean(1).max() < 0.06


def test_example_ball_throw(example):
    runs = example("ball_throw")["runs"]
    lowest = math.atan((10 - math.sqrt(100 - 16 - 2 * 10 * 3.2)) / 4)  # that clears the wall
    assert (runs["first"][:, -1] < lowest).all()
    assert (np.abs(runs["alpha"][:, -1] - lowest - 0.06) < 0.04).all()


def test_example_out_of_contact(example):
    plans = example("out_of_contact")["plans"]
    assert not plans["exact"].states[:, 2:].any()
    np.testing.assert_allclose(plans["smoothed"].states[-1, 2:], [0.2, 0.06, 0.6], atol=5e-3)


def test_example_rrt(example):
    assert all(plan.reached for plan in example("rrt")["plans"].values())
