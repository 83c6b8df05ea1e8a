"""The closing loop: act in the world, learn the model, improve the policy on the model.

A pendulum's motor has 3 N·m, too little to lift it. The prior `none` takes no mass from the URDF,
and the simulated plant hides friction and cogging.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pi_control import Controller
from pi_control.numerics.compiled import Array
from pi_control.recordings.report.picture import save_figure
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import Scenario
from pi_control.solvers.sampling import NeuralPolicy, pice

URDF = """<robot name="pendulum"><link name="base"/>
  <link name="rod"><inertial><origin xyz="0 0 -0.5"/><mass value="1"/>
    <inertia ixx="0.08" iyy="0.08" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="pivot" type="continuous"><parent link="base"/><child link="rod"/>
    <axis xyz="0 1 0"/><limit effort="3" velocity="20"/></joint></robot>"""
RATE, STEPS, ROUNDS, SEED = 25, 125, 5, 1000


def features(x: Array, t: Any) -> list[Array]:
    return [np.sin(x[0]), np.cos(x[0]), x[1] / 4.0]


controller = Controller.from_config(
    robot_description=URDF, joints=["pivot"], gravity_compensated=False, prior="none", rate=RATE
)
controller.tune(sampling_noise=0.6, temperature=0.002)
controller.set_goal([math.pi])
rng = np.random.default_rng(SEED)
scenario = Scenario(mass_error=0.2, viscous=(0.03,), coulomb=(0.03,), cogging=(0.05,))
plant = Plant(controller.robot, scenario, rng)
problem = controller.sampling_problem()  # it follows the model as that learns
policy = NeuralPolicy(problem, features, hidden=(16, 16), seed=SEED)

figure = Figure(figsize=(6, 3), layout="constrained")
axes = figure.subplots()
for trial in range(ROUNDS):
    if trial:
        controller.refit()
        pice(problem, policy, [0, 0], STEPS, iterations=80, samples=200, rate=2.0, seed=trial)
    plant.reset()
    controller.reset()
    heights, probes = [], np.repeat(rng.normal(0.0, 0.3 if trial else 2.0, STEPS // 5), 5)
    for k, probe in enumerate(probes):
        q, v = plant.measure()
        effort = np.clip(policy(np.append(q, v)) + probe, problem.low, problem.high)
        controller.observe(k / RATE, q, v, effort)
        plant.advance(effort, 1 / RATE)
        heights.append(-math.cos(plant.q[0]))
    print(f"Trial {trial + 1}: least height in the last second {min(heights[-RATE:]):.3f} of 1")
    axes.plot(np.arange(STEPS) / RATE, heights, label=f"trial {trial + 1}")
axes.set(xlabel="time (s)", ylabel="height")
figure.legend(loc="outside right")
save_figure(figure, Path("out/act_learn_improve.png"))
