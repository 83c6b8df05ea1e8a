"""Plan a push, and have the node carry it out in MuJoCo, blind to the box. Then look, and mend.

python examples/contact/execute.py [SEED]    # needs rclpy and mujoco
"""

import math
import sys

import numpy as np
from drawing import draw_push, panels, save
from mujoco_rig import PARAMETERS, rig_with_node

from pi_control import Controller
from pi_control.control.pushing import joint_path
from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box
from pi_control.solvers.contact.rrt import search_push

MOST_PLANS = 4
seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
goal = np.random.default_rng(seed).uniform(-1, 1, 3) * [0.25, 0.25, math.pi]
# This box stands on its corners. Its friction radius is read off a few trial pushes.
scene = Scene([box(0.1, 0.1, friction_radius=0.057)], workspace=[[-0.55, -0.55], [0.55, 0.55]])
kinematics, runs = Controller.from_config(**PARAMETERS), []

with rig_with_node(np.array([-0.12, 0.0, 0.0, 0.0, 0.0])) as rig:
    plan = search_push(scene, rig.table.state, goal, seed=seed)
    while len(plan.commands) and len(runs) < MOST_PLANS:
        times, points = plan.timed()
        states = rig.follow(times, joint_path(kinematics, points, rig.table.state[:2]))
        error = states[-1, 2:] - goal
        miss = f"{1e3 * math.hypot(*error[:2]):.1f} mm and "
        miss += f"{math.degrees(abs(math.remainder(error[2], math.tau))):.1f}° off"
        runs.append((plan.states, states, miss))
        print(f"Plan {len(runs)} took {times[-1]:.0f} s, and left the box {miss}.", flush=True)
        plan = search_push(scene, rig.table.state, goal, seed=seed)

figure, (left, right) = panels(2, height=3.6)
draw_push(left, scene, runs[0][0], goal, "the first plan")
draw_push(right, scene, runs[0][1], goal, f"in MuJoCo: {runs[0][2]}")
save(figure, "execute")
