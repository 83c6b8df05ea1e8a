"""Throw a ball as far as possible, over a wall that stops the 45° throw dead."""

import numpy as np
from drawing import panels, save

from pi_control.numerics.compiled import Array
from pi_control.smoothing import smoothed_gradient

RANGE, WALL_X, WALL_HEIGHT = 10.0, 4.0, 3.2  # m; the first is speed² / g
SIGMA, SAMPLES, STEPS, RATE = 0.04, 200, 300, 0.001


def clears(angle: Array) -> Array:
    return WALL_X * np.tan(angle) - WALL_X**2 / (2 * RANGE * np.cos(angle) ** 2) > WALL_HEIGHT


def distance(angle: Array) -> Array:
    free = RANGE * np.sin(2 * angle)
    return np.where(clears(angle), free, np.minimum(free, WALL_X))


def slope(angle: Array) -> Array:
    flies = clears(angle) | (distance(angle) < WALL_X)
    return flies * 2 * RANGE * np.cos(2 * angle)


def ascend(order: str, seed: int) -> Array:
    rng, angles = np.random.default_rng(seed), [np.radians([68.0])]
    for _ in range(STEPS):
        gradient = smoothed_gradient(
            distance, angles[-1], SIGMA, samples=SAMPLES, order=order, grad=slope, rng=rng
        )
        angles.append(angles[-1] + RATE * gradient)
    return np.ravel(angles)


runs = {o: np.array([ascend(o, seed) for seed in range(1000, 1020)]) for o in ("first", "alpha")}
figure, (left, right) = panels(2)
grid = np.radians(np.linspace(35.0, 75.0, 400))
left.plot(np.degrees(grid), distance(grid), "k")
for color, (order, angles) in zip(("C0", "C2"), runs.items(), strict=True):
    last = angles[:, -1]
    print(f"{order}: {clears(last).sum()} of 20 clear the wall, {np.median(distance(last)):.2f} m")
    left.plot(np.degrees(last), distance(last), "o", color=color, label=f"where {order} ends")
    right.plot(distance(angles).T, color=color, linewidth=0.5)
left.set(xlabel="angle (°)", ylabel="distance (m)")
right.set(xlabel="gradient step", ylabel="distance (m)")
left.legend(loc="lower right")
save(figure, "ball_throw")
