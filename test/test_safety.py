import numpy as np
import pytest
from rigs import PUMA_POSE, UPRIGHT, Loop, arm, plant_for, simulated

from pi_control import Controller, InputError
from pi_control.estimation.samples import SampleAssembler


def run_stop(loop, seconds, blind=False):
    loop.controller.stop()
    return np.array(loop.run(seconds, blind=blind).efforts[-round(seconds / 0.02) :])


@pytest.mark.parametrize("blind", [False, True])
def test_a_moving_cart_is_braked_then_gets_exactly_zero(blind):
    loop = Loop(*simulated("cartpole", goal=[-1.5, 0])).run(3.0).run(0.4, [1.5, 0])
    assert loop.plant.v[0] > 1.5
    efforts = run_stop(loop, 2.0, blind)
    assert loop.controller.stopped
    assert not efforts[49:].any()
    assert abs((loop.controller._model.mass_matrix(loop.plant.q) @ loop.plant.v)[0]) < 0.35
    assert abs(loop.plant.q[0]) < 1.0


@pytest.mark.parametrize("blind", [False, True])
def test_a_moving_arm_is_stopped_and_held(blind):
    loop = Loop(*simulated("puma560")).probe().wander(2.0, PUMA_POSE).run(0.2, PUMA_POSE + 0.7)
    start = loop.plant.q.copy()
    efforts = run_stop(loop, 4.0, blind)
    assert loop.controller.stopped
    assert np.abs(loop.plant.q - start).max() < 0.5
    assert np.abs(loop.plant.v).max() < 0.01
    assert abs(efforts[-1, 1]) > 20


def test_a_held_arm_keeps_the_weight_that_its_model_misses_when_the_state_stops():
    controller = arm()
    loop = Loop(controller, plant_for(controller, mass_error=0.0, payload_mass=0.1)).run(0.02)
    efforts = run_stop(loop, 4.0)
    assert np.abs(efforts[-1] - controller._model.holding_effort(loop.plant.q)).max() > 0.2
    blind = [controller.step(loop.t + 0.02 * k, None, None) for k in range(100)]
    np.testing.assert_allclose(blind[-1], efforts[-1], atol=0.05)


def test_an_arm_that_supports_itself_is_damped_then_gets_zero():
    controller = arm(gravity_compensated=True)
    loop = Loop(controller, plant_for(controller)).run(1.0).run(0.3, [1.0, 1.0, 0.1, 1.0])
    assert np.abs(loop.plant.v).max() > 0.5
    assert not run_stop(loop, 1.2)[49:].any()
    assert np.abs(loop.plant.v).max() < 0.2


def test_a_late_sample_is_ridden_out_and_a_lost_one_stops_the_rig():
    loop = Loop(*simulated("cartpole", goal=[-1.5, 0])).run(3.0).run(0.3, [1.5, 0])
    assert not loop.run(0.14, blind=True).run(0.02).controller.fault
    assert loop.plant.v[0] > 1.5
    assert "The state is 0.16 s old" in loop.run(1.5, blind=True).controller.fault
    assert loop.controller.stopped and not loop.efforts[-1].any()
    assert not np.any(loop.run(0.5).efforts[-25:])  # the fault latches
    loop.controller.reset()
    assert np.any(loop.run(0.1).efforts[-5:]) and not loop.controller.fault


def test_before_any_sample_the_effort_in_force_stays():
    controller = arm()
    controller.reset([1.0, 2.0, 3.0, 4.0])
    for k in range(20):
        np.testing.assert_array_equal(controller.step(k / 50, None, None), [1, 2, 3, 4])
        assert bool(controller.fault) == (k / 50 > controller.settings.state_timeout)


def test_an_arm_is_not_dropped_by_a_reset_without_state():
    loop = Loop(*simulated("puma560")).run(2.0)
    loop.controller.reset()
    np.testing.assert_array_equal(loop.run(0.1, blind=True).efforts[-1], loop.efforts[99])


def test_samples_that_are_never_believed_count_as_lost():
    loop = Loop(*simulated("puma560")).run(0.5)
    for k in range(10):
        loop.controller.step(loop.t + k / 50, loop.plant.q + 20.0 * (k + 1), None)
    assert "make jumps" in loop.controller.fault


def test_the_cart_keeps_to_a_short_rail():
    rail = {"cart": {"min_position": -0.4, "max_position": 0.4}}
    loop = Loop(*simulated("cartpole", joint=rail)).run(6.0)
    assert np.abs(loop.positions)[:, 0].max() < 0.399
    assert abs(loop.controller.robot.difference(loop.plant.q, UPRIGHT)[1]) < 0.1


def test_the_guard_keeps_the_rail_when_the_plan_does_not():
    loop = Loop(*simulated("cartpole")).run(3.0)
    loop.controller._mpc.steer = lambda t, _, start, *rest: law._replace(
        time=t, state=start.state[:4]
    )
    law = loop.controller._policy._replace(effort=np.array([10.0]))
    loop.controller.tune(expect_contact=True)
    assert 1.8 < np.max(loop.run(3.0).positions, axis=0)[0] < 1.999


def test_speed_and_effort_rate_limits_hold_through_goals_tuning_and_refits():
    limits = {f"joint{j}": {"max_effort_rate": 600.0 if j < 4 else 150.0} for j in range(1, 7)}
    loop = Loop(*simulated("puma560", joint=limits)).wander(2.0, PUMA_POSE, size=0.8)
    loop.controller.tune(position_weight=10.0, horizon=15)
    loop.controller.forget()
    loop.wander(2.0, PUMA_POSE, 1, 0.8)
    robot = loop.controller.robot
    efforts = np.vstack([list(loop.efforts), run_stop(loop, 1.0)])
    assert (np.abs(np.diff(efforts, axis=0)) <= 0.02 * robot.max_effort_rate + 1e-9).all()
    assert (np.abs(loop.velocities) < 1.05 * robot.max_velocity).all()


@pytest.mark.parametrize("rate", [2000.0, 300.0])
def test_an_arm_reaches_its_goal_under_effort_rate_limits(rate):
    limits = {f"joint{j}": {"max_effort_rate": rate if j < 4 else rate / 4} for j in range(1, 7)}
    loop = (
        Loop(*simulated("puma560", joint=limits)).probe().wander(1.0, PUMA_POSE).run(3.0, PUMA_POSE)
    )
    np.testing.assert_allclose(loop.plant.q, PUMA_POSE, atol=0.02)
    assert np.abs(loop.plant.v).max() < 0.2


def test_a_rate_limit_slows_every_motor_alike():
    controller = arm(joint={arm().joints[0]: {"max_effort_rate": 25.0}}, gravity_compensated=True)
    controller.sense(0.0, np.zeros(4), np.zeros(4))
    effort = controller._supervisor.limit(0.0, np.array([2.0, 1.0, -1.0, 0.0])).effort
    np.testing.assert_allclose(effort, [0.5, 0.25, -0.25, 0.0])


def test_a_blocked_arm_faults_unless_contact_is_expected():
    for expect_contact in (False, True):
        loop = Loop(*simulated("puma560", expect_contact=expect_contact)).wander(2.0, PUMA_POSE)
        loop.run(1.0, PUMA_POSE).plant._physics.coulomb[0] = 1e4
        loop.run(5.0, PUMA_POSE + 0.5)
        assert bool(loop.controller.fault) != expect_contact
    loop.controller.reset()
    assert not loop.controller.fault


def test_an_impossible_jump_is_neither_learned_nor_acted_on():
    (clean, plant), (lied_to, _) = simulated("puma560"), simulated("puma560")
    for k in range(30):
        q, v = plant.measure()
        assert not (k and lied_to.sense(k / 50, np.zeros(6), None))
        effort = clean.step(k / 50, q, v)
        np.testing.assert_array_equal(lied_to.step(k / 50, q, v), effort)
        plant.advance(effort, 0.02)
    assert lied_to.status.unused["impossible jump"] == 29


def test_time_going_back_drops_the_plan_and_keeps_the_model():
    loop = Loop(*simulated("cartpole")).run(3.0)
    weights, loop.t = loop.controller._model.step.weights.copy(), 0.0
    loop.plant.reset()
    loop.run(0.1)
    np.testing.assert_array_equal(loop.controller._model.step.weights, weights)
    assert abs(loop.controller.robot.difference(loop.run(3.0).plant.q, UPRIGHT)[1]) < 0.1


def test_samples_at_a_limit_are_not_learned():
    controller = Controller.from_config("cartpole")
    for k in range(50):
        controller.observe(k / 50, [2.0, 0.0], [0.0, 0.0], [10.0])
    assert controller._learner.snapshot().windows_seen == 0


@pytest.mark.parametrize(
    "arguments", [(np.nan, [0, 0], [0, 0]), (0, [np.nan, 0], [0, 0]), (0, [0], [0, 0])]
)
def test_a_malformed_sample_is_refused(arguments):
    with pytest.raises(InputError):
        Controller.from_config("cartpole").step(*arguments)


def test_joints_are_mapped_by_name_and_merged():
    assembler, nan = SampleAssembler(["a", "b"], 0.1), np.nan
    sample = assembler.add(["x", "b", "a"], ([9, 2, 1], [9, 4, 3], [nan] * 3), 1.0, 1.0)
    assert (*sample.q, *sample.v) == (1, 2, 3, 4)
    assert assembler.add(["x"], ([9], [], []), 1.2, 1.2) is None
    assert assembler.add(["a"], ([5], [], []), 1.2, 1.2) is None
    assert assembler.stale_joints(1.2) == ["b"]
    sample = assembler.add(["b"], ([6], [nan], []), 1.21, 1.21)
    assert (*sample.q, sample.t) == pytest.approx((5, 6, 1.205))
    assert np.isnan(sample.v).all()


def test_malformed_messages_are_counted_by_reason():
    assembler = SampleAssembler(["a", "b"], 0.1)
    for names, positions in ((["a", "b"], []), (["a", "a"], [1, 2]), (["a", "b"], [1, np.nan])):
        assert assembler.add(names, (positions, [], []), 1.0, 1.0) is None
    assert list(assembler.rejected.values()) == [1, 1, 1]


def test_stamps_may_be_zero_or_an_hour_off(caplog):
    for offset in (3600.0, -3600.0, None):
        assembler = SampleAssembler(["a"], 0.1)
        arrivals = 5000 + 0.01 * np.arange(300)
        stamps = 0 * arrivals if offset is None else arrivals + offset
        times = [
            assembler.add(["a"], ([0], [0], []), *pair).t
            for pair in zip(stamps, arrivals, strict=True)
        ]
        np.testing.assert_allclose(np.diff(times), 0.01, atol=1e-9)
        assert not assembler.stale_joints(arrivals[-1] + 0.05)
        assert assembler.stale_joints(arrivals[-1] + 0.15)
    assert caplog.text.count("no stamps") == 1


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
@pytest.mark.parametrize("seed", range(3))
def test_no_stream_of_messages_yields_a_bad_effort(rig, seed):
    rng, controller = np.random.default_rng(seed), Controller.from_config(rig)
    joints, values = list(controller.joints), [0.0, 0.3, -1.0, 50.0, 1e8, 1e300, np.nan, np.inf]
    assembler, stamp, efforts = SampleAssembler(joints, 0.1), 1.0, []
    for _ in range(600):
        names = (
            list(rng.permutation([*joints, "other"]))
            if rng.random() < 0.8
            else list(rng.choice(joints, 2))
        )
        lengths = len(names) + rng.choice([0, -1, 1, -len(names)], 3, p=[0.85, 0.05, 0.05, 0.05])
        wild = rng.random() < 0.15
        fields = [rng.choice(values, k) if wild else rng.normal(0, 0.01, k) for k in lengths]
        stamp += rng.choice(
            [0.02, 0.0, 1e-7, -0.01, -5.0, 3.0], p=[0.88, 0.04, 0.02, 0.02, 0.02, 0.02]
        )
        if sample := assembler.add(names, fields, stamp, stamp):
            efforts.append(controller.step(*sample[:3]))
            if controller.fault and rng.random() < 0.2:
                controller.reset()
    assert len(efforts) > 200
    assert (np.abs(efforts) <= controller.robot.max_effort).all()
    assert np.isfinite(controller._model.posterior.weights).all()
