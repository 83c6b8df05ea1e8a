"""A user's own dynamics and costs, compiled so that the processor runs several samples at once."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array, kernel
from pi_control.solvers.sampling.system import System

_LANES = 64  # samples in a block, which stays in the first cache for the whole horizon
# Not `kernel`: a user's function has no place in our disk cache, and it may allocate.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "arcp", "nsz"}, "error_model": "numpy"}
_SIGNATURES = {"step": "(x, u, t, dt)", "cost": "(x, u, t)", "final_cost": "(x)"}


def _no_cost(x: Array, u: Array, t: float) -> float:
    return 0.0


def _no_final_cost(x: Array) -> float:
    return 0.0


class Problem(System):
    """Each function sees one sample, and is compiled by Numba.

    `step(x, u, t, dt)` moves x in place. `cost(x, u, t)` is per second, and `final_cost(x)` is
    paid once. `noise` has one standard deviation for each control.
    """

    def __init__(
        self,
        step: Callable[[Array, Array, float, float], None],
        cost: Callable[[Array, Array, float], float] = _no_cost,
        final_cost: Callable[[Array], float] = _no_final_cost,
        *,
        states: int,
        noise: ArrayLike,
        dt: float,
        temperature: float = 1.0,
        noise_time: float = 0.0,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
    ) -> None:
        super().__init__(states, noise, dt, temperature, noise_time, low, high)
        x, u = np.ones(self.states), np.ones(self.controls)
        self._advance = _vectorise(
            _compile("step", step, x, u, 0.0, self.dt),
            _compile("cost", cost, x, u, 0.0),
            self.states,
            self.controls,
        )
        self._finish = _for_each(_compile("final_cost", final_cost, x))
        self._block = np.zeros((self.states + self.controls + 1, _LANES))

    def begin(self, states: Array, t: float, knots: int) -> None:
        self._states, self._t, self._costs = states, float(t), np.zeros((1, states.shape[1]))

    def advance(self, first: int, controls: Array) -> None:
        t = self._t + first * self.dt
        self._advance(self._states, controls, self._costs, t, self.dt, self._block)

    def finish(self) -> Array:
        self._finish(self._states, self._costs[0])
        return self._costs[0]


def _compile(name: str, function: Any, *arguments: Any) -> Any:
    """One run in plain Python comes first, since compiled code checks no index."""
    function, call = getattr(function, "py_func", function), f"`{name}{_SIGNATURES[name]}`"
    try:
        with np.errstate(all="ignore"):
            function(*(np.copy(a) if np.ndim(a) else np.float64(a) for a in arguments))
    except (IndexError, TypeError, ValueError) as error:
        if "math domain" not in str(error):
            raise InputError(
                f"{call} failed: {error}. Check its arguments, that `states` is the size of x, "
                "and that `noise` has a number for each control."
            ) from error
    types = tuple(numba.float64[:] if np.ndim(a) else numba.float64 for a in arguments)
    try:
        compiled = numba.njit(forceinline=True, **_OPTIONS)(function)
        compiled.compile(types)
    except (NumbaError, TypeError) as error:
        raise InputError(
            f"Numba cannot compile {call}. Write it as a plain function of numbers and arrays, "
            f"and mark the functions that it calls with @numba.njit.\n{error}"
        ) from error
    result = compiled.nopython_signatures[0].return_type
    if name == "step" and result != numba.types.none:
        raise InputError(f"{call} must change x in place, and return nothing.")
    if name != "step" and not isinstance(result, numba.types.Float | numba.types.Integer):
        raise InputError(f"{call} must return one number, but returns {result}.")
    return compiled


@kernel
def _copy_lanes(source: Array, first: int, out: Array, out_first: int, lanes: int) -> None:
    for i in range(len(out)):
        row, out_row = source[i, first:], out[i, out_first:]
        for lane in range(lanes):
            out_row[lane] = row[lane]


def _vectorise(step: Any, cost: Any, nx: int, m: int) -> Any:
    shape, strides, last = (nx + m + 1, _LANES), (8 * _LANES, 8), nx + m

    def advance(
        states: Array, controls: Array, costs: Array, t: float, dt: float, scratch: Array
    ) -> None:
        # Constant strides let the compiler prove that the lanes do not overlap.
        block = as_strided(scratch, shape, strides)
        for first in range(0, states.shape[1], _LANES):
            lanes = min(_LANES, states.shape[1] - first)
            _copy_lanes(states, first, scratch[:nx], 0, lanes)
            _copy_lanes(costs, first, scratch[last:], 0, lanes)
            for k in range(len(controls)):
                _copy_lanes(controls[k], first, scratch[nx:last], 0, lanes)
                for lane in range(min(lanes, _LANES)):
                    x, u = block[:nx, lane], block[nx:last, lane]
                    block[last, lane] += dt * cost(x, u, t + k * dt)
                    step(x, u, t + k * dt, dt)
            _copy_lanes(scratch[:nx], 0, states, first, lanes)
            _copy_lanes(scratch[last:], 0, costs, first, lanes)

    return numba.njit(**_OPTIONS)(advance)


def _for_each(final_cost: Any) -> Any:
    def finish(states: Array, costs: Array) -> None:
        for sample in range(len(costs)):
            costs[sample] += final_cost(states[:, sample])

    return numba.njit(**_OPTIONS)(finish)
