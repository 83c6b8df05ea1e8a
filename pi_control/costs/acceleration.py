"""The error of the acceleration from the reference's. Its Jacobian is that of the dynamics."""

from typing import NamedTuple

from pi_control.costs.term import Knots, Quadratic
from pi_control.dynamics.rollout import Path
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_transposed_product, split
from pi_control.numerics.simd import WIDTH, load, stack_matrix, store


class Acceleration(NamedTuple):
    weights: Array  # (n,)

    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        _values(self.weights, knots.dt, knots.reference, accelerations, out)

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None:
        _derivatives(self.weights, knots.dt, knots.reference, path, out)


@kernel
def _values(weights: Array, dt: float, reference: Array, accelerations: Array, out: Array) -> None:
    wanted = split(reference, len(weights))[2]
    for path in range(len(out)):
        total = 0.0
        for k in range(accelerations.shape[1]):
            for j in range(len(weights)):
                total += weights[j] * (accelerations[path, k, j] - wanted[k, j]) ** 2
        out[path] += dt * total


@kernel
def _derivatives(weights: Array, dt: float, reference: Array, path: Path, out: Quadratic) -> None:
    (knots, n, size), wanted = path.jacobians.shape, split(reference, len(weights))[2]
    weighted = stack_matrix(n, size)
    for k in range(knots):
        for j in range(n):
            error = path.accelerations[k, j] - wanted[k, j]
            for c in range(0, size, WIDTH):
                row = 2.0 * dt * weights[j] * load(path.jacobians[k, j], c, size - c)
                store(weighted[j], c, size - c, row)
                store(
                    out.gradients[k], c, size - c, load(out.gradients[k], c, size - c) + error * row
                )
        add_transposed_product(path.jacobians[k], weighted, out.hessians[k])
