"""Each kind of fault, on plants in MuJoCo. `benchmarks/faults.py` runs more arms and seeds."""

import numpy as np
import pytest
import rigs
from fault_cases import CASES
from fault_setup import begin_move, learned, missed, times, wander
from mujoco_arm import LIGHT, PUMA

# These fling or buckle so light a wrist before any command can act.
FLUNG = {
    "wall",
    "goal_inside_a_table",
    "stop_after_a_collision",
    "fault_under_load",
    "wrong_masses_or_mount",
}
KICKS = {"speed / limit", "tool speed (m/s)", "gives way (mm)"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("arm", [PUMA, LIGHT], ids=["geared", "direct"])
@pytest.mark.parametrize("case", CASES)
def test_the_figures_of_each_case_hold(case, arm, seed):
    figures = CASES[case](arm, seed)
    if arm is LIGHT and case in FLUNG:
        figures = [figure for figure in figures if figure.name not in KICKS]
    assert figures and not missed(figures)


@pytest.mark.parametrize("arm", [PUMA, LIGHT], ids=["geared", "direct"])
def test_a_motor_that_was_reversed_since_the_model_was_saved_is_cut(arm):
    rig = learned(arm, 0, 0.0)
    rig.motors, start = times(-1.0, 0), rig.q
    seen = rig.run(2.0, start + 0.5 * np.eye(len(start))[0]).history(1.0)
    assert f"'{arm.joints[0]}'" in rig.controller.fault
    assert not seen.effort[:, 0].any()
    assert np.abs(rig.history().v / rig.robot.max_velocity).max() < 1.2


def test_with_contact_expected_a_frozen_encoder_is_still_a_fault():
    rig = begin_move(learned(PUMA, 1, expect_contact=True), 2)
    then = rig.q[2]
    rig.sensor = lambda q, v: (np.where(np.arange(6) == 2, then, q), v * (np.arange(6) != 2))
    assert "'joint3' does not change" in rig.run(0.3).controller.fault


@pytest.mark.parametrize("force_n", [60.0, 100.0])
def test_a_lower_contact_force_holds_too(force_n):
    rig = learned(PUMA, 0, expect_contact=True)
    rig.controller.tune(max_contact_force=force_n)
    up = np.array([0.0, 0.0, 1.0])
    rig.wall = rig.tool - 0.03 * up, up
    rig.controller.set_pose_goal(rig.wall[0] - 0.005 * up, near=rig.q)
    assert 0.3 * force_n < rig.run(4.0).history().force.max() < force_n


def test_a_driver_that_repeats_itself_is_never_believed_again():
    rig = begin_move(learned(PUMA, 0), 0)
    stale = rig.read()
    rig.sensor = lambda q, v: stale
    assert "have not changed" in rig.run(2.0).controller.fault
    assert np.abs(rig.history(rig.t - 1.5).v).max() < 0.05


@pytest.mark.parametrize("jump", [-0.06, 0.06])
def test_a_small_jump_is_found_in_motion(jump):
    rig = learned(PUMA, 3).run(0.2, np.add(PUMA.home, 0.8))
    rig.sensor = lambda q, v: (q + jump * np.eye(6)[0], v)
    assert "'joint1' jumped" in rig.run(0.1).controller.fault


def test_an_expected_contact_is_pressed_on_and_not_hammered():
    rig, up = learned(PUMA, 0, expect_contact=True), np.array([0.0, 0.0, 1.0])
    rig.wall = rig.tool - 0.03 * up, up
    rig.controller.set_pose_goal(rig.wall[0] - 0.15 * up, near=rig.q)
    forces = rig.run(4.0).history(rig.t - 2.0).force
    assert not rig.controller.fault
    assert 0.0 < forces.min() <= forces.max() < rig.controller.max_contact_force


def test_a_fault_undoes_what_was_learned_since_the_last_verification():
    rig = wander(learned(PUMA, 0), 2).run(0.2, PUMA.home)
    controller, learner = rig.controller, rig.controller._learner
    verified = learner.verification.verified.weights.copy()
    assert not np.array_equal(learner.snapshot().weights, verified)
    controller.stop("It broke.")
    np.testing.assert_array_equal(learner.snapshot().weights, verified)


def test_a_picked_up_payload_is_learned_and_verified_within_two_seconds():
    rig = learned(PUMA, 0)
    rig.set_payload(2.5)
    wander(rig, 3, 0.66).place(rig.q)
    guard, rest = rig.controller._supervisor.observer.body, np.zeros(6)
    np.testing.assert_allclose(guard.torque(rig.q, rest, rest), rig.holding_effort, atol=1.0)
    assert not rig.controller.fault


def test_a_floating_arm_does_not_drop_its_payload_in_a_stop():
    controller = rigs.arm(gravity_compensated=True)
    loop = rigs.Loop(controller, rigs.plant_for(controller, payload_mass=0.5)).probe().run(1.0)
    start = loop.plant.q.copy()
    controller.stop()
    assert np.abs(loop.run(3.0).plant.q - start).max() < 0.05
    assert controller.stopped and controller.holds


def test_the_last_effort_of_a_stop_is_free_of_noise():
    rig = learned(PUMA, 0)
    rig.sensor = lambda q, v: (q, v + rig.rng.normal(0.0, 0.02, 6))
    rig.run(0.5).controller.stop()
    efforts = rig.run(2.0).history(rig.t - 1.0).effort
    off = np.abs(rig.controller.let_go(rig.t) - efforts.mean(axis=0))
    assert (off < 0.3 * efforts.std(axis=0)).all()


def test_a_stop_stays_stable_when_the_payload_is_taken_away():
    rig = learned(LIGHT, 0)
    rig.set_payload(0.8)
    wander(rig, 6).controller.stop()
    assert not rig.controller.fault
    rig.run(0.5).set_payload(0.0)
    assert np.abs(rig.run(2.0).history(rig.t - 0.5).v).max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_picked_up_payload_is_not_taken_for_a_delay(seed):
    rig, delays_s = learned(LIGHT, seed), []
    rig.set_payload(0.4)
    sensing = rig.controller._supervisor.sensing
    rig.run(0.8, np.add(LIGHT.home, 0.4), until=lambda: delays_s.append(sensing.delay_s))
    assert max(delays_s) < 0.005 and not rig.controller.fault


def test_a_reversed_light_wrist_is_cut_under_a_saved_model():
    rig = learned(LIGHT, 0, 0.0)
    rig.place([0.0, -0.6, 1.3, 0.87])  # the hand hangs
    rig.motors = times(-1.0, 3)
    seen = rig.run(1.0, rig.q + 0.5 * np.eye(4)[3]).history()
    assert "'wrist' moves against" in rig.controller.fault
    assert (np.abs(seen.v) < 1.5 * rig.robot.max_velocity).all()
