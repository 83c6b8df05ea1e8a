import concurrent.futures

import numpy as np
import pytest
from rigs import (
    PUMA_POSE,
    UPRIGHT,
    Loop,
    arm,
    observe_wiggles,
    plant_for,
    prediction_error,
    simulated,
)

from pi_control import Controller, InputError
from pi_control.gp.posterior import prior_posterior
from pi_control.learning import refit
from pi_control.settings.files import read_config
from pi_control.settings.parsing import parse_settings
from pi_control.sim.episodes import interaction_time_s, learn_task


@pytest.mark.parametrize(("prior", "limit_s"), [("urdf", 4), ("inertia", 8), ("none", 12)])
def test_the_cart_pole_swings_up(prior, limit_s):
    controller, plant = simulated("cartpole", prior=prior)
    assert interaction_time_s(list(learn_task(controller, plant, UPRIGHT, 3))) <= limit_s


def test_the_double_pendulum_swings_up():
    controller, plant = simulated("double_cartpole")
    assert interaction_time_s(list(learn_task(controller, plant, np.array([0, np.pi, 0]), 3))) < 18


def test_the_demos_plant_needs_learning():
    times = []
    for learning in (True, False):
        controller, plant = simulated("cartpole", scenario={"demo": True}, learning=learning)
        times.append(interaction_time_s(list(learn_task(controller, plant, UPRIGHT, 3))))
    assert times[0] < 8
    assert times[1] == np.inf


def test_a_seed_gives_the_same_efforts_through_refits():
    runs = [Loop(*simulated("cartpole", seed=5, prior="inertia")).run(1.5) for _ in range(2)]
    assert runs[0].controller._learner.refits_installed
    np.testing.assert_array_equal(runs[0].efforts, runs[1].efforts)


def test_whole_turns_change_nothing():
    (wrapped, plant), (turning, _) = simulated("cartpole"), simulated("cartpole")
    for k in range(22):
        q, v = plant.measure()
        effort = wrapped.step(k / 50, q, v)
        turns = np.array([0.0, 2 * np.pi * (k % 3 + 2)])
        np.testing.assert_allclose(turning.step(k / 50, q + turns, v), effort, atol=1e-2)
        plant.advance(effort, 0.02)
    np.testing.assert_allclose(turning._model.step.weights, wrapped._model.step.weights, atol=1e-3)


@pytest.mark.parametrize(
    ("rate", "velocities"), [(25, True), (50, True), (1000, True), (200, False)]
)
def test_observing_at_any_rate_beats_the_urdf(rate, velocities):
    controller, plant = simulated("cartpole", scenario={"demo": True})
    before = prediction_error(controller, plant)
    observe_wiggles(controller, plant, 6.0, rate, velocities=velocities)
    controller.refit()
    plant.reset()
    assert prediction_error(controller, plant) < 0.12 * before


@pytest.mark.parametrize("seed", range(3))
def test_sensor_noise_does_not_shrink_the_masses(seed):
    noisy = {"position_noise": 0.001, "velocity_noise": 0.1, "mass_error": 0, "mass_scale": (1.2,)}
    loop = Loop(*simulated("cartpole", seed, noisy)).run(20.0)
    true_mass = 1.2 * Controller.from_config("cartpole")._model.mass_matrix(UPRIGHT)
    np.testing.assert_allclose(loop.controller._model.mass_matrix(UPRIGHT), true_mass, rtol=0.15)


def test_it_excites_the_rig_only_while_it_knows_too_little():
    loop = Loop(*simulated("cartpole", prior="inertia", goal=[0, 0])).run(6.0)
    assert np.abs(loop.efforts[:15]).max() > 2.0
    assert np.abs(loop.efforts[-50:]).max() < 1.0
    frozen = Loop(*simulated("cartpole", prior="inertia", goal=[0, 0], learning=False)).run(0.3)
    assert np.abs(frozen.efforts).max() < 2.0


@pytest.fixture
def trained_puma():
    return Loop(*simulated("puma560", scenario={"payload_mass": 0.0})).wander(5.0, PUMA_POSE)


def wrist_load(loop):
    return loop.controller._model.holding_effort(PUMA_POSE)[1:3]


def test_a_new_payload_is_learned_within_two_seconds(trained_puma):
    loop = trained_puma
    assert loop.controller._learner.changes == 0
    loop.plant.set_payload(2.0)
    unadapted = prediction_error(loop.controller, loop.plant)
    loop.controller.reset()
    loop.wander(2.0, PUMA_POSE, seed=1)
    assert not loop.controller.fault
    assert prediction_error(loop.controller, loop.plant) < 0.25 * unadapted


@pytest.mark.parametrize("push_s", [0.3, 1.5])
def test_a_push_is_not_memorised(trained_puma, push_s):
    loop, before = trained_puma, wrist_load(trained_puma)
    loop.controller.tune(expect_contact=True)
    loop.plant.push[1:3] = 35.0, -20.0
    loop.run(0.2, PUMA_POSE + 0.4).run(0.1)
    assert loop.controller.status.unused["external force"]
    loop.wander(push_s - 0.3, PUMA_POSE, seed=2)
    loop.plant.push[:] = 0.0
    loop.wander(1.5, PUMA_POSE, seed=3)
    np.testing.assert_allclose(wrist_load(loop), before, atol=1.0)


def test_standing_still_forgets_nothing(trained_puma):
    loop = trained_puma.run(1.0, PUMA_POSE)
    before = prediction_error(loop.controller, loop.plant)
    loop.controller.reset()
    loop.run(60.0)
    assert prediction_error(loop.controller, loop.plant) < 1.3 * before


def test_freeze_rollback_and_forget():
    controller, plant = simulated("cartpole")

    def answer():
        return controller.predict([0, 1], [0, 0], np.ones((5, 1))).mean

    prior = answer()
    observe_wiggles(controller, plant, 1.0)
    controller.checkpoint()
    controller.tune(learning=False)
    marked = answer()
    observe_wiggles(controller, plant, 1.0, seed=1)
    np.testing.assert_array_equal(answer(), marked)
    controller.tune(learning=True)
    observe_wiggles(controller, plant, 1.0, seed=2)
    assert not np.allclose(answer(), marked)
    controller.rollback()
    np.testing.assert_array_equal(answer(), marked)
    controller.forget()
    np.testing.assert_array_equal(answer(), prior)
    assert not np.allclose(prior, marked)


@pytest.mark.parametrize("outcome", ["raises", "worse"])
def test_a_bad_refit_is_never_installed(monkeypatch, outcome):
    def bad_refit(guess, rows, relevance, max_points):
        if outcome == "raises":
            raise ArithmeticError("not positive definite")
        return prior_posterior(guess, max_points)

    controller, plant = simulated("cartpole", prior="inertia")
    observe_wiggles(controller, plant, 2.0)
    posterior, rejected = controller._model.posterior, controller._learner.refits_rejected
    monkeypatch.setattr(refit, "refit", bad_refit)
    controller.refit()
    assert controller._model.posterior is posterior
    assert controller._learner.refits_rejected == rejected + 1


def test_a_refit_that_never_ends_blocks_nothing():
    class Stuck(concurrent.futures.Executor):
        def submit(self, *_):
            return concurrent.futures.Future()

    plant = simulated("cartpole")[1]
    controller = Controller(parse_settings(read_config("cartpole")), Stuck())
    assert interaction_time_s(list(learn_task(controller, plant, UPRIGHT, 1))) < 4


def test_refits_that_outlast_their_period_keep_coming_and_get_the_new_data():
    jobs = []

    class Slow(concurrent.futures.Executor):
        def submit(self, _, guess, rows, relevance, max_points):
            jobs.append((concurrent.futures.Future(), prior_posterior(guess, max_points), rows))
            return jobs[-1][0]

    controller = Controller(
        parse_settings({**read_config("cartpole"), "refit_period": 0.1}), Slow()
    )
    loop = Loop(controller, simulated("cartpole")[1])
    for k in range(12):
        loop.run(1.0, [0.5 * (-1) ** k, 0.0])
        if not jobs[-1][0].done():
            jobs[-1][0].set_result(jobs[-1][1])
    assert len(jobs) >= 5
    assert len(jobs[-1][2].targets) > 200


def test_ten_minutes_of_identical_samples_raise_nothing():
    controller = Controller.from_config("cartpole", refit_period=120)
    for k in range(30_000):
        controller.observe(k / 50, [0, 0], [0, 0], [0])
    controller.refit()
    assert np.isfinite(controller.predict([0, 0], [0, 0], np.ones((10, 1))).cov).all()


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
@pytest.mark.parametrize("delay_s", [0.0, 0.02, 0.04])
def test_command_delay_is_found_and_compensated(rig, delay_s):
    goal = UPRIGHT if rig == "cartpole" else PUMA_POSE
    loop = Loop(*simulated(rig, scenario={"command_delay": delay_s})).run(5.0, goal)
    assert loop.controller.status.delay_s == pytest.approx(delay_s, abs=0.0076)
    error = loop.controller.robot.difference(loop.plant.q, goal)
    assert np.abs(error).max() < (0.1 if rig == "cartpole" else 0.01)


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
def test_it_works_without_velocities_with_jitter_and_with_losses(rig):
    goal, rng = UPRIGHT if rig == "cartpole" else PUMA_POSE, np.random.default_rng(0)
    controller, plant = simulated(rig, scenario={"position_noise": 1e-4, "resolution": 1e-4})
    controller.set_goal(goal)
    t, due, effort = 0.0, 0.0, None
    while t < 6.0:
        if t >= due:
            effort, due = controller.step(t, plant.measure()[0], None), due + 0.02
        elif rng.random() > 0.05 and controller.sense(t, plant.measure()[0], None):
            effort = controller.feedback(t)
        dt = rng.uniform(0.003, 0.007)
        plant.advance(effort, dt)
        t += dt
    assert np.abs(controller.robot.difference(plant.q, goal)).max() < (
        0.1 if rig == "cartpole" else 0.003
    )


def test_observing_in_bulk_gives_the_same_model_and_refuses_as_a_whole():
    singly, bulk = arm(), arm()
    loop = Loop(arm(), plant_for(singly)).wander(1.5, np.zeros(4), size=0.15)
    rows = np.arange(len(loop.efforts)) / 50, loop.positions, loop.velocities, loop.efforts
    for sample in zip(*rows, strict=True):
        singly.observe(*sample)
    with pytest.raises(InputError, match="one row a sample"):
        bulk.observe_many(rows[0][1:], *rows[1:])
    bulk.observe_many(*rows)
    assert singly._model.posterior.held[0] > 0
    np.testing.assert_array_equal(bulk._model.step.weights, singly._model.step.weights)
