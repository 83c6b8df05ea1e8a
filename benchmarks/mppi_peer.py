"""The peer: pytorch_mppi on PILCO's cart-pole, with 1,000 samples of 60 steps of 20 ms.

It needs `pip install pytorch-mppi`. A state is (cart m, pole rad from hanging, their speeds).
The set-up follows its README: batched functions, bounds on the force, and λ = 0.01. Single
precision, no autograd and no terminal cost (which would store every state) are its fastest path.
"""

from collections.abc import Callable

import common  # noqa: F401

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pytorch_mppi import MPPI

SAMPLES, KNOTS, DT = 1000, 60, 0.02
CART_KG, ROD_KG, ROD_M, FRICTION, GRAVITY, MAX_FORCE = 0.5, 0.5, 0.5, 0.1, 9.81, 10.0
NOISE_N, TEMPERATURE = 3.0, 0.01

# From states (samples, 4) and forces (samples, 1) to the next states, all float32.
Dynamics = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def analytic_dynamics(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
    """One semi-implicit Euler step."""
    x, angle, speed, spin = state.unbind(1)
    sin, cos = torch.sin(angle), torch.cos(angle)
    push = force[:, 0] - FRICTION * speed + 0.5 * ROD_KG * ROD_M * spin * spin * sin
    cart = (push + 0.75 * ROD_KG * GRAVITY * sin * cos) / (
        CART_KG + ROD_KG - 0.75 * ROD_KG * cos * cos
    )
    speed = speed + DT * cart
    spin = spin - 1.5 * DT / ROD_M * (cart * cos + GRAVITY * sin)
    return torch.stack((x + DT * speed, angle + DT * spin, speed, spin), dim=1)


def running_cost(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
    x, angle, speed, spin = state.unbind(1)
    return x * x + 2.0 * (1.0 + torch.cos(angle)) + 0.02 * (speed * speed + spin * spin)


def mppi_step(
    dynamics: Dynamics = analytic_dynamics, seed: int = 0, compiled: bool = False
) -> Callable[[ArrayLike], NDArray[np.float32]]:
    """A callable that does one control step: from a state (4,) to the force (1,).

    `compiled` uses MPPI.compile, which needs a C++ compiler and makes the first step slow.
    """
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    controller = MPPI(
        dynamics,
        running_cost,
        nx=4,
        noise_sigma=torch.tensor([[NOISE_N**2]]),
        num_samples=SAMPLES,
        horizon=KNOTS,
        lambda_=TEMPERATURE,
        u_min=torch.tensor([-MAX_FORCE]),
        u_max=torch.tensor([MAX_FORCE]),
    )
    if compiled:
        controller.compile()

    @torch.inference_mode()
    def step(state: ArrayLike) -> NDArray[np.float32]:
        return controller.command(torch.as_tensor(state, dtype=torch.float32)).numpy()

    return step
