"""Drive a PUMA 560 from Python. The simulated plant stands where your own robot's I/O would."""

import numpy as np

from pi_control import Controller
from pi_control.sim.plant import Plant
from pi_control.sim.scenario import load_scenario

controller = Controller.from_config("puma560")
robot = Plant(controller.robot, load_scenario("puma560"), np.random.default_rng(0))
place, dt = [0.6, 0.1, 0.8], 1.0 / controller.settings.rate

controller.set_pose_goal(place, near=robot.measure()[0])
for k in range(150):
    q, v = robot.measure()
    robot.advance(controller.step(k * dt, q, v), dt)

error_mm = 1e3 * np.linalg.norm(robot.frame.pose(robot.q)[:3, 3] - place)
print(f"{error_mm:.2f} mm from the goal after 3 s")
