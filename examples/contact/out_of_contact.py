"""From 9 cm away, exact gradients never move the box. Smoothed ones bring it to the goal."""

from drawing import draw_push, panels, save

from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box
from pi_control.solvers.contact.trajectory import optimise_push

scene, start, goal = Scene([box(0.1, 0.1)]), [-0.15, 0.03, 0.0, 0.0, 0.0], [0.2, 0.06, 0.6]
plans = {
    "exact": optimise_push(scene, start, goal, smoothing=0.0),
    "smoothed": optimise_push(scene, start, goal),
}

figure, both = panels(2, height=2.6)
for axes, (name, plan) in zip(both, plans.items(), strict=True):
    title = f"{name}: {1e3 * plan.distance:.1f} mm and {plan.angle:.3f} rad off"
    print(title)
    draw_push(axes, scene, plan.states, goal, title)
save(figure, "out_of_contact")
