"""One control step of the sampler against pytorch_mppi: the same cart-pole, cost and sizes.

python benchmarks/sampling_speed.py [--compiled-peer]
"""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

from common import header, row

import mppi_peer as peer
import numpy as np
from mppi_peer import CART_KG, FRICTION, GRAVITY, ROD_KG, ROD_M

from pi_control.numerics.compiled import Array
from pi_control.solvers.sampling import Problem, Sampler, cos, sin

STEPS, TURN = 300, 10  # the contenders take turns, so that all meet the same load


def cart_pole(sin: Any, cos: Any) -> tuple[Any, Any]:
    def step(x: Array, u: Array, t: float, dt: float) -> None:
        s, c = sin(x[1]), cos(x[1])
        push = u[0] - FRICTION * x[2] + 0.5 * ROD_KG * ROD_M * x[3] ** 2 * s
        cart = (push + 0.75 * ROD_KG * GRAVITY * s * c) / (CART_KG + ROD_KG - 0.75 * ROD_KG * c * c)
        x[2] += dt * cart
        x[3] -= 1.5 * dt / ROD_M * (cart * c + GRAVITY * s)
        x[0] += dt * x[2]
        x[1] += dt * x[3]

    def cost(x: Array, u: Array, t: float) -> float:
        """The peer's is per step."""
        return (x[0] ** 2 + 2.0 * (1.0 + cos(x[1])) + 0.02 * (x[2] ** 2 + x[3] ** 2)) / peer.DT

    return step, cost


def problem_with(sin: Any, cos: Any) -> Problem:
    return Problem(
        *cart_pole(sin, cos),
        states=4,
        noise=[peer.NOISE_N],
        dt=peer.DT,
        temperature=peer.TEMPERATURE,
        low=-peer.MAX_FORCE,
        high=peer.MAX_FORCE,
    )


def race(contenders: dict[str, Callable[[Array], Array]], steps: int) -> dict[str, Array]:
    """For each, a row a step in closed loop: the time in ms, and the cost."""
    move, cost = cart_pole(math.sin, math.cos)
    states = {name: np.zeros(4) for name in contenders}
    results: dict[str, list[Any]] = {name: [] for name in contenders}
    for _ in range(steps // TURN):
        for name, control in contenders.items():
            for _ in range(TURN):
                began = time.thread_time()
                force = control(states[name])
                elapsed_ms = 1e3 * (time.thread_time() - began)
                move(states[name], force, 0.0, peer.DT)
                results[name].append((elapsed_ms, peer.DT * cost(states[name], force, 0.0)))
    return {name: np.array(rows) for name, rows in results.items()}


fast, plain = problem_with(sin, cos), problem_with(math.sin, math.cos)
contenders = {
    "pytorch_mppi": peer.mppi_step(seed=1000),
    "sampler": Sampler(fast, peer.KNOTS, peer.SAMPLES, seed=1000).step,
    "sampler, with math.sin": Sampler(plain, peer.KNOTS, peer.SAMPLES, seed=1000).step,
}
if "--compiled-peer" in sys.argv:
    contenders["pytorch_mppi, compiled"] = peer.mppi_step(seed=1000, compiled=True)
header("1,000 × 60", "median step (ms)", "speed over pytorch_mppi", "mean cost of the last 2 s")
results = race(contenders, STEPS)
peer_ms = np.median(results["pytorch_mppi"][:, 0])
for name, result in results.items():
    ours_ms = np.median(result[:, 0])
    row(name, ours_ms, peer_ms / ours_ms, result[-100:, 1].mean())

header("samples × steps", "pytorch_mppi (ms)", "sampler (ms)", "ratio")
for peer.SAMPLES, peer.KNOTS in ((100, 20), (10_000, 100)):
    pair = {"peer": peer.mppi_step(), "ours": Sampler(fast, peer.KNOTS, peer.SAMPLES).step}
    peer_ms, ours_ms = (np.median(result[:, 0]) for result in race(pair, 30).values())
    row(f"{peer.SAMPLES:,} × {peer.KNOTS}", peer_ms, ours_ms, peer_ms / ours_ms)
