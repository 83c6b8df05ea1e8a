"""Each part of the supervisor alone, with no planner and no learner."""

import dataclasses

import numpy as np
import pytest
from rigs import PUMA_POSE, plant_for

from pi_control import Controller
from pi_control.dynamics.verified import VERIFIED
from pi_control.estimation.sensor_check import SensorCheck
from pi_control.robot.rigid_body import RigidBody
from pi_control.safety.handover import pack, unpack
from pi_control.safety.supervisor import Supervisor

DT, REST = 0.004, np.zeros(6)


class Guarded:
    """A PUMA under a plain PD law, whose supervisor has the true model."""

    def __init__(self, **settings):
        controller = Controller.from_config("puma560", **settings)
        effects = dict.fromkeys(["spring", "cogging"], (0.0,))
        self.plant = plant_for(
            controller, "puma560", mass_error=0.0, payload_mass=0.0, stiction=0.0, **effects
        )
        self.plant.q[:], self.plant.v[:], scenario = PUMA_POSE, 0.0, self.plant.scenario
        self.supervisor = supervisor = Supervisor(controller.robot, controller.settings)
        friction = {"coulomb": np.array(scenario.coulomb), "viscous": np.array(scenario.viscous)}
        supervisor.trust(
            supervisor.untried._replace(unknown_rotor=REST, error_share=VERIFIED, **friction)
        )
        self.body, self.t, self.goal = RigidBody(controller.robot), 0.0, PUMA_POSE
        self.sensor, self.motors, self.gain = lambda sample: sample, lambda effort: effort, 20.0
        supervisor.reset(self.body.torque(PUMA_POSE, REST, REST))

    def law(self, q, v):
        return self.body.torque(q, v, self.gain**2 * (self.goal - q) - 2 * self.gain * v)

    def run(self, seconds):
        supervisor = self.supervisor
        for _ in range(round(seconds / DT)):
            supervisor.sense(self.t, sample := self.sensor(np.append(*self.plant.measure())))
            if supervisor.stopping:
                effort = supervisor.stop_command(self.t).effort
            else:
                effort = supervisor.limit(self.t, self.law(*np.split(sample, 2))).effort
            self.plant.advance(self.motors(effort), DT)
            self.t += DT
        return self

    def push(self, force):
        self.plant.push[:] = force @ self.plant.frame.jacobian(self.plant.q)
        return self


def feed(check, samples):
    return [check.take(k * DT, sample.copy()) for k, sample in enumerate(samples)]


def swing(seed, count=200):
    rng, t = np.random.default_rng(seed), DT * np.arange(count)[:, None]
    phase = rng.uniform(2, 6, 6) * t
    exact = np.hstack([0.3 * np.sin(phase), 0.3 * phase[1] / DT * np.cos(phase)])
    return exact + rng.normal(size=exact.shape) * np.repeat([1e-4, 3e-3], 6)


@pytest.fixture
def check():
    return SensorCheck(Controller.from_config("puma560").robot)


@pytest.mark.parametrize("seed", range(5))
def test_a_glitch_is_dropped_and_a_jump_that_stays_is_a_fault(check, seed):
    samples, size = swing(seed), np.random.default_rng(seed).uniform(0.1, 2.0)
    samples[50, seed] += size
    assert feed(check, samples[:150]).count(False) == 1 and not check.fault
    check.reset()
    samples[150:, seed] += size
    feed(check, samples)
    assert f"'joint{seed + 1}' jumped" in check.fault
    assert check.readings.sample[seed] == pytest.approx(samples[-1, seed] - size, abs=0.005)


@pytest.mark.parametrize("factor", [0.0, -1.0, 0.1])
def test_a_velocity_that_contradicts_the_position_is_not_used(check, factor):
    samples = swing(0)
    samples[:, 8] *= factor
    assert all(feed(check, samples))
    assert np.flatnonzero(np.isnan(check.readings.sample)).tolist() == [8]


def test_old_values_under_new_stamps_are_a_fault_only_if_they_are_slow(check):
    assert sum(feed(check, np.repeat(swing(0)[::2], 2, axis=0))) == 100 and not check.fault
    check.reset()
    feed(check, np.repeat(swing(0)[::25], 25, axis=0))
    assert "have not changed" in check.fault


def test_the_observer_finds_a_torque_that_the_model_misses():
    rig = Guarded(expect_contact=True)
    rig.plant.push[:], rig.goal = [8.0, -6.0, 4.0, 1.0, -0.5, 0.3], PUMA_POSE + 0.7
    rig.run(0.25)
    np.testing.assert_allclose(
        -rig.supervisor.observer.residual, rig.plant.push, rtol=0.25, atol=0.15
    )


@pytest.mark.parametrize(
    ("force", "outside", "fault"),
    [([0, 0, -30], False, False), ([0, 0, -150], True, True), ([0, 130, 0], True, True)],
)
def test_a_weight_at_the_tool_is_told_from_a_push(force, outside, fault):
    rig = Guarded().run(0.1).push(np.array(force, dtype=float)).run(0.5)
    assert (rig.supervisor.monitors.unlearnable == "external force") == outside
    assert ("unexpected effort" in rig.supervisor.fault) == fault


def test_a_stall_is_a_fault_and_holding_is_none():
    rig = Guarded(surprise_timeout=0.2, max_contact_force=2000.0).run(1.0)
    assert not rig.supervisor.fault
    rig.goal = PUMA_POSE + 0.3 * np.eye(6)[0]
    rig.run(0.05).plant._physics.coulomb[0] = 1e4
    assert "'joint1' has stood still at full effort" in rig.run(0.6).supervisor.fault


@pytest.mark.parametrize("late", [8, 12])
def test_late_commands_are_measured_and_lower_the_gains(late):
    rig = Guarded(expect_contact=True).run(0.2)
    queue, before = [rig.supervisor.efforts.last] * late, rig.supervisor.sensing.lag_s
    rig.motors, rig.gain = lambda effort: queue.append(effort) or queue.pop(0), 9.0
    rig.goal = PUMA_POSE + 0.4
    assert rig.run(0.3).supervisor.sensing.delay_s == pytest.approx(late * DT, rel=0.3)
    assert rig.supervisor.sensing.lag_s > before + 0.7 * late * DT


def test_only_a_joint_that_swings_unexplained_is_softened():
    rig = Guarded(expect_contact=True)
    for k in range(12):  # asked to swing
        rig.goal = PUMA_POSE + 0.05 * (-1) ** k
        rig.run(0.1)
    assert rig.supervisor.monitors.softening.max() == 1.0
    rig.goal = PUMA_POSE
    for k in range(12):
        rig.plant.push[5] = 6.0 * (-1) ** k
        rig.run(0.04)
    assert np.flatnonzero(rig.supervisor.monitors.softening > 1.5).tolist() == [5]


@pytest.mark.parametrize("seed", range(4))
def test_the_filter_keeps_every_limit_whatever_is_asked(seed):
    rates = {f"joint{j}": {"max_effort_rate": 3000.0} for j in range(1, 7)}
    rig, rng, efforts = Guarded(joint=rates), np.random.default_rng(seed), []
    robot, rig.motors = rig.plant.robot, lambda effort: efforts.append(effort) or effort
    for _ in range(3):
        wanted = rng.choice([-3.0, 3.0, 3.0, np.nan], 6) * (-1) ** seed * robot.max_effort
        rig.law = lambda q, v, wanted=wanted: wanted
        for _ in range(60):
            q, v = rig.run(0.02).plant.q, rig.plant.v
            assert (np.abs(v) < 1.05 * robot.max_velocity).all()
            assert (q > robot.min_position).all() and (q < robot.max_position).all()
    assert (np.abs(np.diff(efforts, axis=0)) <= 3000.0 * DT + 1e-9).all()


@pytest.mark.parametrize("share", [0.5, 1.0, 3.0])
def test_the_stop_is_stable_for_a_wrong_inertia(share):
    rig = Guarded(expect_contact=True)
    model = rig.supervisor.model
    rotors = np.append(np.ones(60), np.full(6, share))
    rig.supervisor.trust(model._replace(parameters=model.parameters * rotors))
    rig.goal = PUMA_POSE + 0.7
    rig.run(0.2).supervisor.stop()
    start = rig.plant.q.copy()
    assert np.abs(rig.run(1.5).plant.q - start).max() < 0.4
    assert rig.supervisor.stopped and np.abs(rig.plant.v).max() < 0.01


def test_a_supervisor_that_takes_over_goes_on_with_the_same_effort_and_distrust():
    rig = Guarded().run(0.3)
    rig.sensor = lambda sample: sample + 0.4 * np.eye(12)[1]
    first = rig.supervisor
    while not first.fault:
        rig.run(DT)
    first.stop()
    start = rig.run(0.5).plant.q.copy()
    rig.supervisor = Supervisor(first.robot, dataclasses.replace(first.settings))
    unpack(rig.supervisor, pack(first), rig.t - DT, rig.t)
    rig.supervisor.stop()
    np.testing.assert_allclose(rig.run(DT).supervisor.efforts.last, first.efforts.last, atol=2.0)
    np.testing.assert_allclose(rig.run(2.0).plant.q, start, atol=0.002)


def test_a_model_that_breaks_down_leaves_the_stop_to_the_urdf():
    rig = Guarded().run(0.1)
    model = rig.supervisor.model
    rig.supervisor.trust(model._replace(viscous=np.full(6, np.nan)))
    assert "absurd" in rig.run(2 * DT).supervisor.fault
    rig.supervisor.stop()
    np.testing.assert_allclose(rig.run(1.0).plant.q, PUMA_POSE, atol=0.02)


def test_the_filter_changes_only_the_effort_of_a_joint_at_its_bound():
    rig = Guarded().run(0.1)
    rig.supervisor.monitors.motors.answered[:] = 1.0
    wanted = rig.body.torque(rig.plant.q, REST, REST) + 20.0 * np.eye(6)[5]
    sent = rig.supervisor.limit(rig.t, wanted).effort
    np.testing.assert_allclose(sent[:5], wanted[:5], atol=1e-9)
    assert 5.0 < sent[5] < wanted[5] - 1.0


def test_a_model_whose_inertia_is_negative_here_still_guards():
    rig = Guarded()
    model = rig.supervisor.model
    rig.supervisor.trust(model._replace(parameters=np.append(model.parameters[:-1], -0.01)))
    rig.run(0.1).supervisor.stop()
    estimate = rig.run(1.0).supervisor.observer.estimate
    assert np.linalg.eigvalsh(estimate.inverse_mass).min() > 0.0
    assert np.abs(rig.plant.q - PUMA_POSE).max() < 0.05
