"""Push a box round a wall and turn it about, under each of the two metrics."""

from drawing import draw_push, panels, save

from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box
from pi_control.solvers.contact.rrt import METRICS, search_push

scene = Scene([box(0.1, 0.1)], obstacles=[(box(0.04, 0.3), (0.15, 0.0, 0.0))])
start, goal = [-0.12, 0.0, 0.0, 0.0, 0.0], [0.32, 0.0, 2.5]
plans = {m: search_push(scene, start, goal, seed=1000, candidates=1, metric=m) for m in METRICS}

figure, both = panels(2, height=3.4)
for axes, (metric, plan) in zip(both, plans.items(), strict=True):
    title = f"{metric}: {1e3 * plan.distance:.1f} mm off after {plan.timed()[0][-1]:.0f} s"
    print(title)
    draw_push(axes, scene, plan.states, goal, title)
save(figure, "rrt")
