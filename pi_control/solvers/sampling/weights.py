"""From path costs to importance weights, w ∝ exp(-S / λ)."""

import math

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import exponentiate

_NEGLIGIBLE = 1e-17  # `exponentiate` goes no lower than exp(-40)


@kernel
def _relative_weights(costs: Array, least: float, temperature: float, out: Array) -> float:
    """Fill `out` with weights whose largest is one, and return the effective sample size."""
    for s in range(len(out)):
        out[s] = (least - costs[s]) / temperature
    exponentiate(out, len(out), 1.0)
    total = squares = 0.0
    for s in range(len(out)):
        weight = out[s] if out[s] > _NEGLIGIBLE else 0.0
        out[s] = weight
        total += weight
        squares += weight * weight
    return total * total / squares


@kernel
def weigh(
    costs: Array, temperature: float, min_size: float, out: Array
) -> tuple[float, float, float, float]:
    """Fill `out` with weights that sum to one, or with zeros if no cost is finite.

    The temperature rises until the effective sample size is `min_size`, or half of the finite
    samples if that is less. Returns log Ψ and the effective size at λ itself, then the size and
    temperature after that. A cost that is not finite becomes infinite.
    """
    least, most, finite = math.inf, -math.inf, 0
    for s in range(len(costs)):
        out[s] = 0.0
        if abs(costs[s]) < math.inf:
            least, most, finite = min(least, costs[s]), max(most, costs[s]), finite + 1
        else:
            costs[s] = math.inf
    if not finite:
        return -math.inf, 0.0, 0.0, temperature
    size = raw_size = _relative_weights(costs, least, temperature, out)
    total = 0.0
    for s in range(len(out)):
        total += out[s]
    log_psi = math.log(total / len(costs)) - least / temperature
    min_size = min(min_size, 0.5 * finite)
    if size < min_size:
        low, high = math.log(temperature), min(math.log(most - least) + 5.0, 700.0)
        while high - low > 0.02:
            middle = 0.5 * (low + high)
            if _relative_weights(costs, least, math.exp(middle), out) < min_size:
                low = middle
            else:
                high = middle
        temperature = math.exp(high)
        size, total = _relative_weights(costs, least, temperature, out), 0.0
        for s in range(len(out)):
            total += out[s]
    for s in range(len(out)):
        out[s] /= total
    return log_psi, raw_size, size, temperature
