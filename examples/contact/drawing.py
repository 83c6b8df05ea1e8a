"""What the examples share: drawing a scene, and saving a figure in out/."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pi_control.dynamics.contact.scene import Scene
from pi_control.numerics.compiled import Array


def panels(count: int, height: float = 3.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.0 * count, height), layout="constrained")
    return figure, figure.subplots(1, count)


def save(figure: Figure, name: str) -> None:
    Path("out").mkdir(exist_ok=True)
    figure.savefig(f"out/{name}.png", dpi=80)
    print(f"The figure is out/{name}.png")


def draw_push(axes: Any, scene: Scene, states: Array, goal: Any, title: str) -> None:
    """The first object from pale to dark, its goal dashed, and the pusher's path in orange."""
    for shape, pose in scene.obstacles:
        ring = shape.outline(pose)
        axes.fill(ring.real, ring.imag, color="0.6")
    poses = [*states[:: max(len(states) // 12, 1), 2:5], states[-1, 2:5]]
    for k, pose in enumerate(poses, start=1):
        ring = scene.objects[0].outline(pose)
        axes.fill(
            ring.real, ring.imag, fill=k == len(poses), color="C0", alpha=0.6 * k / len(poses)
        )
    ring = scene.objects[0].outline(goal)
    axes.fill(ring.real, ring.imag, fill=False, color="k", linestyle="--")
    axes.plot(states[:, 0], states[:, 1], "C1-o", markevery=[0], linewidth=1)
    axes.set(aspect="equal", title=title, xlabel="x (m)", ylabel="y (m)")
