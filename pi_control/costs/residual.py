"""A term given as a function of (q, v, u), with or without its Jacobian."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pi_control.costs.term import Knots, Quadratic
from pi_control.dynamics.rollout import Path
from pi_control.errors import FaultError
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled, block_product, dot, row_dot
from pi_control.robot.robot import Layout

StateFunction = Callable[[Array, Array, Array], ArrayLike]  # of rows of q, v and u

MAX_COLUMNS = 1000
_STEP = 1e-7  # of a forward difference, relative to the size of the variable


class Residual:
    """`residual` gives (rows, k), and `jacobian` its derivative (rows, k, s) by (q, v, u).

    It counts at every knot; the last takes the last effort. A path on which it is not finite is
    forbidden.
    """

    def __init__(
        self,
        name: str,
        layout: Layout,
        residual: StateFunction,
        jacobian: StateFunction | None = None,
    ) -> None:
        self.name, self._layout, self._residual, self._jacobian = name, layout, residual, jacobian
        self.finite = True  # on some path of the latest batch
        self._columns: int | None = None

    def try_out(self, points: Array) -> None:
        """Raises FaultError unless it works on rows (several, s), and on one alone."""
        for rows in (points[:1], points):
            residuals, slopes = self._linearise(rows)
        if not np.isfinite(np.dstack([residuals, slopes])).all(axis=(1, 2)).any():
            raise FaultError(f"The cost '{self.name}' or its Jacobian is not finite in any trial.")
        # Most states decide, since a residual may have a kink at some.
        numeric = self._differences(points, residuals)
        miss, size = (np.abs(a).sum(axis=(1, 2)) for a in (slopes - numeric, numeric))
        if (miss > 0.5 * size + 1e-6).sum() > 0.5 * (size + miss > 1e-6).sum():
            raise FaultError(f"The Jacobian of the cost '{self.name}' is wrong. Mend or omit it.")

    def add_values(self, states: Array, accelerations: Array, knots: Knots, out: Array) -> None:
        residuals = self._residuals(self._points(states)).reshape(len(out), -1)
        self.finite = _add_squares(residuals, knots.dt, out)

    def add_derivatives(self, path: Path, knots: Knots, out: Quadratic) -> None:
        residuals, slopes = self._linearise(self._points(path.states))
        self.finite = _add_gauss_newton(residuals, np.ascontiguousarray(slopes), knots.dt, out)

    def _points(self, states: Array) -> Array:
        """Rows of (q, v, the effort from that knot on). A path that has diverged gives zeros."""
        points = np.empty((states.size // self._layout.size, self._layout.size))
        _gather(states.reshape(-1, *states.shape[-2:]), self._layout.u.start, points)
        return points

    def _residuals(self, points: Array) -> Array:
        residuals = self._call("residual", self._residual, points)
        if self._columns is None and residuals.ndim == 2 and 0 < residuals.shape[1] <= MAX_COLUMNS:
            self._columns = residuals.shape[1]
        if residuals.shape != (len(points), self._columns):
            raise FaultError(
                f"The cost '{self.name}' returned the shape {residuals.shape} for {len(points)} "
                f"row(s). Return (rows, k), always with the same k from 1 to {MAX_COLUMNS:,}; "
                "r[:, None] makes a column of r."
            )
        return residuals

    def _linearise(self, points: Array) -> tuple[Array, Array]:
        residuals, size = self._residuals(points), self._layout.size
        if self._jacobian is None:
            return residuals, self._differences(points, residuals)
        slopes = self._call("Jacobian", self._jacobian, points)
        if slopes.shape != (*residuals.shape, size):
            raise FaultError(
                f"The Jacobian of the cost '{self.name}' has the shape {slopes.shape}. Return "
                f"{(*residuals.shape, size)}: rows, residuals, and the columns of q, v and u."
            )
        return residuals, slopes

    def _differences(self, points: Array, residuals: Array) -> Array:
        size, steps = self._layout.size, _STEP * (1.0 + np.abs(points))[:, None]
        moved = self._residuals((points[:, None] + steps * np.eye(size)).reshape(-1, size))
        with np.errstate(all="ignore"):
            moved = moved.reshape(len(points), size, -1).transpose(0, 2, 1)
            return (moved - residuals[..., None]) / steps

    def _call(self, kind: str, function: StateFunction, points: Array) -> Array:
        q, v, u = (points[:, part].copy() for part in self._layout[:3])
        try:
            with np.errstate(all="ignore"):
                return np.array(function(q, v, u), dtype=float, order="C")
        except Exception as error:
            raise FaultError(
                f"The cost '{self.name}' failed in its {kind}: {error!r}. It gets q, v and u as "
                f"arrays shaped {q.shape}, {v.shape} and {u.shape}, and must return an array."
            ) from error


@kernel
def _gather(states: Array, first_effort: int, out: Array) -> None:
    paths, knots, size = states.shape
    for path in range(paths):
        for k in range(knots):
            for i in range(size):
                value = states[path, k if i < first_effort else min(k + 1, knots - 1), i]
                out[path * knots + k, i] = value if abs(value) < math.inf else 0.0


@kernel
def _add_squares(residuals: Array, dt: float, out: Array) -> bool:
    """Returns whether any path's are finite."""
    finite = False
    for path in range(len(out)):
        value = dt * dot(residuals[path], residuals[path], residuals.shape[1])
        out[path] += value
        finite |= value < math.inf
    return finite


@kernel
def _add_gauss_newton(residuals: Array, slopes: Array, dt: float, out: Quadratic) -> bool:
    """Returns whether the slopes are finite."""
    (knots, columns, size), finite = slopes.shape, True
    for k in range(knots):
        steepness = row_dot(slopes[k], 0, slopes[k], 0, columns * size)
        if steepness != 0.0:
            finite &= steepness < math.inf
            sizes = size, columns, size
            block_product(slopes[k], (0, 1, size), slopes[k], sizes, 2 * dt, True, out.hessians[k])
            for c in range(columns):
                add_scaled(2.0 * dt * residuals[k, c], slopes[k, c], out.gradients[k], size)
    return finite
