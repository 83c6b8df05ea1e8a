"""Robots and simulated runs that the tests share."""

import dataclasses

import numpy as np

from pi_control import Controller
from pi_control.sim.episodes import build_plant, run_trial
from pi_control.sim.scenario import load_scenario

UPRIGHT = np.array([0.0, np.pi])
PUMA_POSE = np.array([0.3, 0.6, -2.5, 0.3, 0.5, -0.3])


def link(name, mass=1.0, length=0.3):
    inertia = mass * length**2 / 12
    return f"""<link name="{name}"><inertial><origin xyz="{length / 2} 0 0"/><mass value="{mass}"/>
      <inertia ixx="0.001" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>
      </inertial></link>"""


def joint(name, parent, child, kind="revolute", axis="0 1 0", x=0.3, limit=None, extra=""):
    limit = '<limit lower="-2.5" upper="2.5" effort="30" velocity="3"/>' if limit is None else limit
    return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
      <origin xyz="{x} 0 0"/><axis xyz="{axis}"/>{limit}{extra}</joint>"""


def urdf(*parts):
    return f'<robot name="arm"><link name="base"/>{"".join(parts)}</robot>'


# An arm that the package does not ship: a continuous base, two hinges and a slide.
ARM = urdf(
    link("turret", 2.0),
    link("upper", 1.5),
    link("lower"),
    link("slider", 0.4, 0.1),
    '<link name="tool"/>',
    joint("yaw", "base", "turret", "continuous", "0 0 1", 0, '<limit effort="30" velocity="3"/>'),
    joint("shoulder", "turret", "upper", x=0.1),
    joint("elbow", "upper", "lower"),
    joint(
        "reach",
        "lower",
        "slider",
        "prismatic",
        "1 0 0",
        limit='<limit lower="-0.2" upper="0.2" effort="40" velocity="1"/>',
    ),
    joint("mount", "slider", "tool", "fixed", x=0.1),
)
ARM_JOINTS = ["elbow", "yaw", "reach", "shoulder"]  # not the tree's order, on purpose


def arm(**parameters):
    defaults = {"robot_description": ARM, "joints": ARM_JOINTS, "gravity_compensated": False}
    return Controller.from_config(**{**defaults, **parameters})


def plant_for(controller, rig="", seed=0, demo=False, **changes):
    scenario = dataclasses.replace(load_scenario(rig, demo=demo), **changes)
    return build_plant(controller.settings, controller.robot, scenario, seed)


def simulated(rig, seed=0, scenario=None, **parameters):
    controller = Controller.from_config(rig, seed=seed, **parameters)
    return controller, plant_for(controller, rig, seed, **(scenario or {}))


def reach(controller, plant, goal, seconds=2.0):
    """A new trial toward `goal`, from where the plant stands."""
    controller.reset()
    controller.set_goal(goal)
    return run_trial(controller, plant, np.array(goal, dtype=float), seconds, until_success=False)


class Loop:
    """A controller and a plant on one clock that runs on."""

    def __init__(self, controller, plant):
        self.controller, self.plant, self.t = controller, plant, 0.0
        self.positions, self.velocities, self.efforts = [], [], []

    def run(self, seconds, goal=None, blind=False):
        if goal is not None:
            self.controller.set_goal(goal)
        dt = 1 / self.controller.settings.rate
        for _ in range(round(seconds / dt)):
            effort = self.controller.step(
                self.t, *((None, None) if blind else self.plant.measure())
            )
            self.plant.advance(effort, dt)
            self.t += dt
            self.positions.append(self.plant.q.copy())
            self.velocities.append(self.plant.v.copy())
            self.efforts.append(effort)
        return self

    def probe(self):
        """Until an arm has been measured, and is back where it began."""
        self.run(0.02)
        while self.controller.diagnostics()["probing"]:
            self.run(0.02)
        return self.run(0.3)

    def wander(self, seconds, centre, seed=0, size=0.5):
        rng = np.random.default_rng(seed)
        for _ in range(round(seconds / 0.5)):
            self.run(0.5, centre + rng.uniform(-size, size, len(centre)))
        return self


def observe_wiggles(controller, plant, seconds, rate=50, seed=0, velocities=True):
    """Let the controller watch someone else shake a cart."""
    rng, effort = np.random.default_rng(seed), np.zeros(1)
    for k in range(round(seconds * rate)):
        q, v = plant.measure()
        if k % round(0.2 * rate) == 0:
            effort = np.clip(rng.uniform(-8, 8, 1) - 4 * q[0] - 2 * v[0], -10, 10)
        controller.observe(k / rate, q, v if velocities else None, effort)
        plant.advance(effort, 1 / rate)


def prediction_error(controller, plant, seed=1, steps=10):
    """RMS error of position after `steps` periods of random effort, from near the plant's state."""
    rng, errors, n = np.random.default_rng(seed), [], len(plant.q)
    start, limit = plant.q.copy(), controller.robot.max_effort
    for _ in range(10):
        plant.q[:], plant.v[:] = start + rng.uniform(-0.2, 0.2, n), rng.uniform(-1, 1, n)
        efforts = np.tile(rng.uniform(-0.4, 0.4, len(limit)) * limit, (steps, 1))
        predicted = controller.predict(plant.q, plant.v, efforts).mean[-1, :n]
        plant.advance(efforts[0], steps / controller.settings.rate)
        errors.append(predicted - plant.q)
    plant.q[:], plant.v[:] = start, 0.0
    return np.sqrt(np.mean(np.square(errors)))
