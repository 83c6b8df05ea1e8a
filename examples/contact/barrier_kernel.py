"""A pusher at a wall: smoothing by a log barrier is convolution with a fat-tailed kernel."""

import numpy as np
from drawing import panels, save
from scipy.integrate import quad
from scipy.stats import norm

from pi_control.dynamics.contact.scene import Scene
from pi_control.dynamics.contact.shapes import box
from pi_control.smoothing.analytic import barrier_kernel

WIDTH = 0.01  # ℓ, m
# The pusher touches the wall when it is at x = 0.
scene = Scene([], [(box(0.2, 1.0), (-0.11, 0.0, 0.0))], pusher_radius=0.01, friction=0.0)


def convolved(command: float) -> float:
    """The exact place is max(command, 0)."""
    return quad(lambda w: (command + w) * barrier_kernel(w, WIDTH), -command, np.inf)[0]


commands = np.linspace(-0.05, 0.05, 41)
exact, barrier = (
    np.array([scene.step([0.02, 0.0], [u, 0.0], width)[0] for u in commands])
    for width in (0.0, WIDTH)
)
convolution = np.array([convolved(u) for u in commands])
difference_m = np.abs(barrier - convolution).max()
print(f"The barrier and the convolution differ by {difference_m:.1e} m at most.")

figure, (left, right) = panels(2)
left.plot(commands, exact, "k", label="exact")
left.plot(commands, barrier, label="log barrier")
left.plot(commands, convolution, ".", label="convolution")
left.set(xlabel="command (m)", ylabel="the pusher's place (m)")
noise, peak = np.linspace(-0.1, 0.1, 201), barrier_kernel(0.0, WIDTH)
right.plot(noise, [barrier_kernel(w, WIDTH) for w in noise], label="the kernel")
right.plot(noise, norm.pdf(noise, scale=norm.pdf(0.0) / peak), "k:", label="Gaussian")
right.set(xlabel="w (m)", ylabel="density (1/m)")
left.legend()
right.legend()
save(figure, "barrier_kernel")
