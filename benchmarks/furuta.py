"""A Furuta pendulum the size of a Quanser Qube, on default settings.

Its encoders have 2,048 counts a turn, and report no velocity.

python benchmarks/furuta.py
"""

from common import SEEDS, header, in_parallel, row

import numpy as np
from rigs import joint, link, urdf

from pi_control import Controller
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import Scenario

ARM_LIMIT = '<limit lower="-2.35" upper="2.35" effort="0.05" velocity="50"/>'
POLE = """<link name="pole"><inertial><origin xyz="0 0 -0.0645"/><mass value="0.024"/>
  <inertia ixx="3.33e-5" iyy="3.33e-5" izz="1e-7" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
ROBOT = urdf(
    link("arm", 0.095, 0.085).replace('ixx="0.001"', 'ixx="1e-6"'),
    POLE,
    joint("yaw", "base", "arm", axis="0 0 1", x=0.0, limit=ARM_LIMIT),
    joint("swing", "arm", "pole", "continuous", "1 0 0", 0.085, ""),
)


def up_after_s(seed: int) -> float:
    """From when on the pole stays within 0.2 rad of upright, in a run of 5 s."""
    rig = {"joints": ["yaw", "swing"], "actuated_joints": ["yaw"], "goal": [0.0, np.pi]}
    controller = Controller.from_config(
        robot_description=ROBOT, gravity_compensated=False, seed=seed, **rig
    )
    sensors = {"position_noise": 0.0, "resolution": 2 * np.pi / 2048}
    scenario = Scenario(viscous=(3e-4, 2e-5), coulomb=(3e-4, 1e-5), **sensors)
    plant, up_s = Plant(controller.robot, scenario, np.random.default_rng(seed)), np.inf
    for t in np.arange(0.0, 5.0, dt := 1.0 / controller.settings.rate):
        plant.advance(controller.step(t, plant.measure()[0], None), dt)
        up_s = min(up_s, t + dt) if np.cos(plant.q[1]) < -np.cos(0.2) else np.inf
    return up_s


times = np.sort(in_parallel(up_after_s, SEEDS))
header("median (s)", "18 of 20 within (s)", "never")
row(np.median(times), times[17], np.isinf(times).sum())
