import numpy as np
import pytest
from rigs import PUMA_POSE, Loop, arm, reach, simulated
from scipy.spatial.transform import Rotation

from pi_control import Controller, InputError


def test_the_first_reach_ends_within_a_millimetre():
    errors = [reach(*simulated("puma560", seed), PUMA_POSE).distances_m[-1] for seed in range(3)]
    assert np.median(errors) < 0.001


def test_a_geared_arm_needs_no_rotor_inertias_in_its_config():
    plant = simulated("puma560")[1]
    bare = {f"joint.joint{j}.rotor_inertia": None for j in range(1, 7)}
    reach(Controller.from_config("puma560", **bare), plant, PUMA_POSE, 3.0)
    np.testing.assert_allclose(plant.q, PUMA_POSE, atol=0.003)


def test_a_pose_goal_is_reached_in_position_and_orientation():
    loop = Loop(*simulated("puma560")).run(0.1)
    pose = loop.plant.frame.pose(PUMA_POSE)
    loop.controller.set_pose_goal(pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat())
    np.testing.assert_allclose(loop.run(2.0).plant.frame.pose(loop.plant.q), pose, atol=0.003)


def test_poses_all_over_the_workspace_are_solved():
    controller = Controller.from_config("puma560")
    robot = controller.robot
    shares = np.random.default_rng(7).uniform(0.05, 0.95, (30, 6))
    for q in robot.min_position + shares * (robot.max_position - robot.min_position):
        pose = controller.end_effector.pose(q)
        controller.set_pose_goal(pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat())
        found = controller.end_effector.pose(controller._mpc.goal.position)
        np.testing.assert_allclose(found, pose, atol=2e-4)


def test_a_position_alone_suits_an_arm_with_few_joints():
    controller = arm()
    controller.set_pose_goal([0.4, 0.3, 0.2], frame="base")
    found = controller.end_effector.pose(controller._mpc.goal.position)
    np.testing.assert_allclose(found[:3, 3], [0.4, 0.3, 0.2], atol=1e-4)


@pytest.mark.parametrize("with_velocities", [False, True])
def test_a_trajectory_is_tracked_on_time(with_velocities):
    loop = Loop(*simulated("puma560")).wander(3.0, PUMA_POSE).run(1.5, PUMA_POSE)
    times = np.arange(0, 151) * 0.02
    phase = 2 * np.pi * times[:, None] / 1.5
    positions = PUMA_POSE + 0.15 * (1 - np.cos(phase))
    velocities = np.tile(0.15 * 2 * np.pi / 1.5 * np.sin(phase), 6)
    loop.controller.set_trajectory(times, positions, velocities if with_velocities else None)
    errors = np.array(loop.run(3.0).positions[-150:]) - positions[1:]
    assert np.sqrt(np.mean(errors**2)) < 0.002
    np.testing.assert_allclose(loop.run(1.0).plant.q, positions[-1], atol=0.002)


@pytest.mark.parametrize(
    ("method", "arguments", "reason"),
    [
        ("set_goal", [[0, 0]], "a finite number for each"),
        ("set_goal", [[np.nan] * 6], "a finite number for each"),
        ("set_goal", [[3, 0, 0, 0, 0, 0]], "'joint1' would be at 3"),
        ("set_pose_goal", [[2, 0, 0]], "out of reach"),
        ("set_pose_goal", [[0.5, 0, 0.6], [0, 0, 0, 3]], "quaternion of length 1"),
        ("set_trajectory", [[1, 1], [PUMA_POSE] * 2], "strictly increase"),
        ("set_trajectory", [[], []], "a point at least"),
        ("set_trajectory", [[1, 1.1], [PUMA_POSE, PUMA_POSE + 0.5]], "Give it more time"),
        ("set_trajectory", [[0.05], [PUMA_POSE + 0.5]], "Give it more time"),
        ("set_trajectory", [[0, 9], [PUMA_POSE + 0.5] * 2], "starts 0.5 away"),
        ("set_trajectory", [[9], [PUMA_POSE + 3]], "'joint1' would be at"),
        ("set_trajectory", [np.arange(200_000), np.zeros((200_000, 6))], "over the limit"),
        ("compose", [PUMA_POSE], "no controller to compose"),
    ],
)
def test_a_bad_goal_is_refused_and_the_old_one_stays(method, arguments, reason):
    controller = Controller.from_config("puma560", goal=PUMA_POSE)
    controller.step(0.0, PUMA_POSE, np.zeros(6))
    goal = controller._mpc.goal
    with pytest.raises(InputError, match=reason):
        getattr(controller, method)(*arguments)
    assert controller._mpc.goal is goal


def test_a_goal_too_heavy_to_hold_is_refused():
    with pytest.raises(InputError, match="'shoulder' needs an effort"):
        arm(joint={"shoulder": {"max_effort": 3}}).set_goal(np.zeros(4))


def test_a_composite_reaches_between_its_goals_without_planning_or_learning():
    controller, plant = simulated("puma560")
    step = np.array([0.15, 0.05, 0.0, 0.1, 0.0, 0.0])
    Loop(controller, plant).probe()
    controller._mpc.library.controllers.clear()
    for k in (-1, 1, 2):
        plant.reset()
        reach(controller, plant, PUMA_POSE + k * step)
    assert len(controller._mpc.library.controllers) == 3
    controller.tune(learning=False)
    plant.reset()
    controller.reset()
    controller.compose(PUMA_POSE)
    Loop(controller, plant).run(2.0)
    assert controller.plan is None
    end, goal, nearest = (
        plant.frame.pose(q)[:3, 3] for q in (plant.q, PUMA_POSE, PUMA_POSE + step)
    )
    assert np.linalg.norm(end - goal) < 0.15 * np.linalg.norm(nearest - goal)


def test_a_stored_swing_up_warm_starts_the_next():
    controller, plant = simulated("cartpole")
    reach(controller, plant, [0.0, np.pi], 4.0)
    costs = []
    for library in (controller._mpc.library.controllers, []):
        controller._mpc.library.controllers = library
        controller.reset()
        controller.set_goal([0.1, np.pi])
        controller.step(0.0, [0.0, 0.0], [0.0, 0.0])
        costs.append(controller.plan.cost)
    assert costs[0] < costs[1]


def test_a_fast_trajectory_is_followed_from_its_first_step():
    loop = Loop(*simulated("puma560")).probe().wander(4.0, PUMA_POSE).run(1.0, PUMA_POSE)
    loop.controller.set_trajectory([0.6, 1.2], [PUMA_POSE + 0.4, PUMA_POSE])
    share = np.linspace(0.0, 1.0, 31)[1:, None]
    wanted = PUMA_POSE + 0.4 * (3 * share**2 - 2 * share**3)
    assert np.abs(loop.run(0.6).positions[-30:] - wanted).max() < 0.01
