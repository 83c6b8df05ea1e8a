"""Looking on, and the journal, without ROS processes."""

import numpy as np
from recorded import Waver
from rigs import Loop, arm, plant_for

from pi_control.control.shadow import ShadowController
from pi_control.estimation.samples import Sample
from pi_control.recordings.bag_writer import write_bag
from pi_control.recordings.journal import Journal
from pi_control.recordings.readers.reading import read_recording
from pi_control.recordings.readers.steps import Steps
from pi_control.robot.kinematics import position_ellipsoid, rotation_matrix


def test_advice_leaves_no_trace_in_what_is_learned():
    shadow, observer = ShadowController(arm(goal=[0.5, 0.5, 0.1, 0.5])), arm()
    plant = plant_for(observer, coulomb=(0.5,))
    waver, advice = Waver(plant.robot, plant.q.copy()), []
    for k in range(80):
        t, (q, v) = 0.005 * k, plant.measure()
        effort = waver.effort(t, q, v)
        if k == 0:
            observer.reset(effort)
        observer.observe(t, q, v, effort)
        shadow.take_effort(t, effort)
        shadow.take_sample(Sample(t, q, v, v))
        advice.append(shadow.advise(t + 0.001, lambda: True)[0] - effort)
        plant.advance(effort, 0.005)
    learned, prior = observer._model.step.weights, shadow.bare._model.step.weights
    assert np.abs(advice).max() > 1.0
    assert np.abs(learned - prior).max() > 0.01
    np.testing.assert_allclose(shadow.controller._model.step.weights, learned, atol=1e-6)


def test_a_journal_keeps_its_last_seconds_and_reads_back(tmp_path):
    controller = arm(learning=False)
    loop, journal = (
        Loop(controller, plant_for(controller)).probe(),
        Journal(controller, memory_s=0.21),
    )
    journal.sample(900.0, np.zeros(4), np.zeros(4))  # from before the clock jumped back
    for k in range(30):
        loop.run(0.02, [0.2, 0.1, 0.0, -0.2])
        journal.sample(50 + 0.02 * k, loop.positions[-1], loop.velocities[-1])
        journal.command(50 + 0.02 * k, loop.efforts[-1])
        journal.step(50 + 0.02 * k, 0.001 * k)
    write_bag(tmp_path / "bag", journal.pages("It broke."))
    recording = read_recording(tmp_path / "bag", controller.robot, controller.settings)
    np.testing.assert_array_equal(recording.q, loop.positions[-11:])
    np.testing.assert_allclose(recording.efforts, loop.efforts[-11:], rtol=1e-6)
    steps, last = Steps(recording, controller.joints), np.array([10])
    np.testing.assert_allclose(steps.step_times_ms, np.arange(19, 30))
    np.testing.assert_allclose(steps.references(last), [[0.2, 0.1, 0.0, -0.2]])
    assert steps.plans(last)[0].shape == (31, 4)
    assert steps.fault == "It broke."


def test_a_marker_has_the_spread_of_sampled_poses():
    frame, rng = arm().end_effector, np.random.default_rng(0)
    q, root = np.array([0.4, -0.3, 0.1, 0.7]), 0.01 * rng.normal(size=(4, 4))
    centre, turn, stds = position_ellipsoid(frame, q, root @ root.T)
    places = [frame.pose(q + root @ z)[:3, 3] - centre for z in rng.normal(size=(3000, 4))]
    whitened = places @ rotation_matrix(turn) / stds
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(3), atol=0.1)
