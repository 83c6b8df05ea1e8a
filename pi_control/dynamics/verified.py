"""The model that guards the rig. It never changes: a better one replaces it once it is proven."""

from typing import NamedTuple

import numpy as np

from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import LINK_PARAMETERS, RigidBody
from pi_control.robot.robot import Robot
from pi_control.settings.controller import Settings

# The share of its torque by which a model may be wrong.
UNTRIED, PROBED, VERIFIED = 1.0, 0.3, 0.1
_SLOWEST_DRIVE = 20.0  # rad/s² or m/s² at full effort, of the largest rotor that we expect


class VerifiedModel(NamedTuple):
    """A rigid body with friction, and how far it can be trusted."""

    parameters: Array  # (11 n,) inertial, as `RigidBody` has them
    gravity: Array  # (3,) m/s² in the root link; zero if the robot carries its own weight
    coulomb: Array  # (n,)
    viscous: Array  # (n,)
    unknown_rotor: Array  # (n,) the inertia that each joint may have beyond `parameters`
    elasticity: Array  # (n,) by which a joint is lighter to a jolt than to a steady effort
    error_share: float


def full_effort_acceleration(robot: Robot) -> Array:
    """(n,) where no inertia is known: 1 g, which for a turning joint is a quarter metre out."""
    return np.where(robot.revolute, 40.0, 10.0)


def is_arm(robot: Robot, settings: Settings) -> bool:
    """Whether each joint has a motor, and the URDF's inertias are to be used."""
    return len(robot.actuated) == len(robot.joints) and settings.prior != "none"


def untried_model(robot: Robot, settings: Settings) -> VerifiedModel:
    """The URDF, without its friction. With the prior `none`, one typical inertia a joint."""
    n, body = len(robot.joints), RigidBody(robot)
    weightless = settings.gravity_compensated and len(robot.actuated) == n
    parameters, rotor = body.parameters(), np.zeros(n)
    if is_arm(robot, settings):
        rotor[robot.actuated] = robot.max_effort / _SLOWEST_DRIVE
    if settings.prior == "none":
        inertia = np.ones(n)
        inertia[robot.actuated] = robot.max_effort / full_effort_acceleration(robot)[robot.actuated]
        parameters = rotors_alone(robot, inertia)
    gravity = body.gravity * (not weightless)
    return VerifiedModel(parameters, gravity, np.zeros(n), np.zeros(n), rotor, np.ones(n), UNTRIED)


def rotors_alone(robot: Robot, inertia: Array) -> Array:
    """The parameters (11 n,) of massless links, whose joints have `inertia` (n,)."""
    return np.append(np.zeros(LINK_PARAMETERS * len(inertia)), inertia[np.argsort(robot.order)])
