"""Arms whose gains are easily too high: no gears, or no weight of their own to carry."""

import dataclasses

import numpy as np
import pytest
import scipy.linalg
from rigs import Loop, arm, joint, link, plant_for, urdf

from pi_control import Controller
from pi_control.robot.rigid_body import RigidBody
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import Scenario

# Full effort gives the hand 13,000 rad/s², and its URDF has no rotor.
WRIST = urdf(
    link("upper", 3.0),
    link("hand", 0.3, 0.15),
    joint("shoulder", "base", "upper"),
    joint("wrist", "upper", "hand"),
)


@pytest.mark.parametrize("rotor", [0.0, 0.15])
def test_a_light_wrist_is_tamed_with_gears_or_without(rotor):
    names = ["shoulder", "wrist"]
    controller = Controller.from_config(
        robot_description=WRIST, joints=names, gravity_compensated=False
    )
    model = controller.robot.model.copy()
    model.armature = np.full(2, rotor)
    robot = dataclasses.replace(controller.robot, model=model)
    scenario = Scenario(coulomb=(0.05 + 6 * rotor,), viscous=(0.1,))
    plant = Plant(robot, scenario, np.random.default_rng(0))
    loop = Loop(controller, plant).probe().run(2.0, [0.5, -0.6])
    assert not controller.fault
    np.testing.assert_allclose(plant.q, [0.5, -0.6], atol=0.01)
    assert np.abs(loop.velocities).max() < 1.05 * 3.0
    truth = RigidBody(robot).mass_matrix(plant.q)[1, 1]
    assert controller._model.mass_matrix(plant.q)[1, 1] == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize("moment_s", [0.1, 0.3, 0.5, 0.7])
def test_a_stop_during_the_probe_ends_near_where_it_began(moment_s):
    controller = Controller.from_config(
        robot_description=WRIST, joints=["shoulder", "wrist"], gravity_compensated=False
    )
    model = controller.robot.model.copy()
    model.armature = np.full(2, 0.3)  # 130 times the hand's inertia
    robot = dataclasses.replace(controller.robot, model=model)
    plant = Plant(robot, Scenario(mass_error=0.0, coulomb=(0.1,)), np.random.default_rng(0))
    loop = Loop(controller, plant).run(moment_s)
    assert controller.diagnostics()["probing"]
    controller.stop()
    assert np.abs(loop.run(10.0).positions).max() < 0.4
    assert np.abs(plant.v).max() < 0.05


def test_an_arm_that_floats_learns_the_weight_of_a_payload():
    controller = arm(gravity_compensated=True)
    plant = plant_for(controller, payload_mass=0.5, mass_error=0.0)
    Loop(controller, plant).probe().wander(4.0, np.zeros(4), size=0.15)
    rest, bare, loaded = np.zeros(4), RigidBody(plant.robot), RigidBody(plant.robot)
    loaded.set_parameters(plant.parameters)
    weight = loaded.torque(rest, rest, rest) - bare.torque(rest, rest, rest)
    assert np.abs(weight).max() > 2.0
    np.testing.assert_allclose(controller._model.holding_effort(rest), weight, atol=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_the_mass_matrix_stays_positive_wherever_the_arm_goes(seed):
    controller, rng = arm(), np.random.default_rng(seed)
    gp, bare = controller._model.posterior, RigidBody(controller.robot)
    gp.weights[:] += 30 * gp.weight_root @ rng.normal(size=len(gp.weights))  # wild,
    gp.weight_root[:] *= 0.01  # and sure of it
    for q in controller.robot.sample_positions(40):
        state = controller._learner.snapshot()
        state.weights = controller._learner.validity.nearest_valid(state.posterior, state.weights)
        controller._learner.restore(state)
        controller._learner.move_to(q)
        shares = scipy.linalg.eigvalsh(controller._model.mass_matrix(q), bare.mass_matrix(q))
        assert shares[0] > 0.04
