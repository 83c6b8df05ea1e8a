"""The PUMA gets round a keep-out sphere, where the local solver alone comes to rest against it."""

import dataclasses
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pi_control import Controller
from pi_control.recordings.report.picture import save_figure
from pi_control.sim.episodes import build_plant, run_trial
from pi_control.sim.scenario import load_scenario

START, GOAL = (-0.8, 1.4, -1.2, 0.0, 0.0, 0.0), np.array([-0.6, 0.5, -1.1, 0.0, 0.0, 0.0])
CENTRE, RADIUS, SEED = np.array([0.17, -0.27, 1.4]), 0.22, 1000

figure = Figure(figsize=(10, 3), layout="constrained")
above, side, progress = figure.subplots(1, 3)
scenario = dataclasses.replace(load_scenario("puma560"), start=START)
for solver in ("forward_backward", "sampling"):
    controller = Controller.from_config("puma560", solver=solver, seed=SEED)
    controller.tune(keep_out=[[*CENTRE, RADIUS]])
    controller.set_goal(GOAL)
    plant = build_plant(controller.settings, controller.robot, scenario, SEED)
    run = run_trial(controller, plant, GOAL, 6.0, until_success=False)
    places = np.array([plant.frame.pose(q)[:3, 3] for q in run.positions])
    clearance = np.linalg.norm(places - CENTRE, axis=1).min() - RADIUS
    print(f"{solver}: ends {1e3 * run.distances_m[-1]:.1f} mm from the goal", end=", ")
    print(f"and passes {1e3 * clearance:.0f} mm from the sphere")
    width = 4 if solver == "forward_backward" else 1.5
    above.plot(places[:, 0], places[:, 1], linewidth=width)
    side.plot(places[:, 0], places[:, 2], linewidth=width)
    progress.plot(run.times, run.distances_m, linewidth=width, label=solver)

for axes, shown in ((above, [0, 1]), (side, [0, 2])):
    axes.add_patch(Circle(CENTRE[shown], RADIUS, color="0.85"))
    axes.plot(*plant.frame.pose(GOAL)[shown, 3], "k*")
    axes.set(xlabel="x (m)", ylabel=f"{'xyz'[shown[1]]} (m)", aspect="equal")
progress.set(xlabel="time (s)", ylabel="distance to the goal (m)")
figure.legend(loc="outside upper right", ncols=2)
save_figure(figure, Path("out/keep_out.png"))
