"""A sine and a cosine that vectorise, which libm's do not. The error is about 1e-15 (1 + |x|)."""

import math

import numpy as np

from pi_control.numerics.compiled import kernel

_TAYLOR = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))


@kernel
def sin(x: float) -> float:
    half_turns = np.rint(x / math.pi)
    rest = x - math.pi * half_turns
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * (rest * rest) + coefficient
    odd = half_turns - 2.0 * np.floor(0.5 * half_turns)
    return (1.0 - 2.0 * odd) * rest * series


@kernel
def cos(x: float) -> float:
    return sin(x + 0.5 * math.pi)
