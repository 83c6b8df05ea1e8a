"""How late commands act, by the verified model, and within a few periods of a change.

The planner's estimate is finer, but it has a long memory and rests on the adapting model. This one
only asks which of the recent commands the torque that was delivered looks like.
"""

import math

import numpy as np

from pi_control.estimation.effort_log import EffortLog, mean_effort
from pi_control.estimation.observer import POLE_S, Estimate
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled
from pi_control.numerics.simd import stack_matrix

# The last stands for a torque that follows no command, as against a wall.
_CANDIDATES_S = 1e-3 * np.array([0, 4, 8, 13, 20, 28, 37, 47, 58, 70, 85, 250])
_SPREADS_S = 0.015, 0.004  # until the effort has jumped, and once its timing has been seen
_MEMORY_S = 0.1
_BETTER = 3.0  # times less squared error, from which another delay is taken
_ASSUMED_ERROR = 0.3  # of full effort, of all other delays, once one has been measured
_LEAST_ERROR = 0.03  # of full effort


class Lateness:
    def __init__(self, estimate: Estimate, efforts: EffortLog, max_effort: Array) -> None:
        self._estimate, self._efforts, self._max_effort = estimate, efforts, max_effort
        self._smoothed = np.zeros((2, len(_CANDIDATES_S), len(max_effort)))
        # Recent means: of the squared error of each, of that error times a payload's torque, and
        # of that torque squared. And the error that is left beside the likeliest payload.
        self._moments = np.zeros((3, len(_CANDIDATES_S)))
        self._errors = np.zeros(len(_CANDIDATES_S))
        self.late_s, self._best = 0.0, 0  # beyond the delay that is known
        self.spread_s = _SPREADS_S[0]
        self.payload_changes = False  # more inertia looks like a delay, so ask for more evidence
        self.reset()

    def reset(self) -> None:
        self._smoothed[:], self._moments[:] = math.nan, 0.0

    def assume(self, late_s: float) -> None:
        """Begin from a delay that was measured otherwise."""
        self._best = int(np.argmin(np.abs(_CANDIDATES_S - late_s)))
        self.late_s = float(_CANDIDATES_S[self._best])
        self._moments[0], self._moments[:, self._best] = _ASSUMED_ERROR**2, 0.0

    def watch(self, sent_at: float, dt: float, added: Array) -> None:
        """Call after each sample, with the time at which the command that acts then was sent.

        `added` (m,) is the effort that has acted beside our commands.
        """
        state = self._smoothed, self._moments, self._errors, self._best
        better = _BETTER ** (2 if self.payload_changes else 1)
        self._best = _compare(
            self._estimate, self._efforts.rows, self._max_effort, added, sent_at, dt, better, *state
        )
        self.late_s = float(_CANDIDATES_S[self._best])
        if self._errors[-1] > 10.0 * _BETTER * (self._errors[self._best] + _LEAST_ERROR**2):
            self.spread_s = _SPREADS_S[1]


@kernel
def _compare(
    estimate: Estimate,
    log: Array,
    full: Array,
    added: Array,
    t: float,
    dt: float,
    better: float,
    smoothed: Array,
    moments: Array,
    errors: Array,
    best: int,
) -> int:
    effort, share = stack_matrix(1, len(full))[0], -math.expm1(-dt / POLE_S)
    for d in range(len(errors)):
        mean_effort(log, t - dt - _CANDIDATES_S[d], t - _CANDIDATES_S[d], effort)
        add_scaled(1.0, added, effort, len(effort))
        error = cross = payload = 0.0
        for i, j in enumerate(estimate.actuated):
            if math.isnan(smoothed[0, d, i]):
                smoothed[0, d, i] = smoothed[1, d, i] = effort[i]
            smoothed[0, d, i] += share * (effort[i] - smoothed[0, d, i])
            smoothed[1, d, i] += share * (smoothed[0, d, i] - smoothed[1, d, i])
            delivered = estimate.efforts[1, j] - estimate.state[2, j] + estimate.load[j]
            miss, weight = (delivered - smoothed[1, d, i]) / full[i], estimate.payload[j] / full[i]
            error, cross, payload = error + miss**2, cross + miss * weight, payload + weight**2
        for k, value in enumerate((error, cross, payload)):
            moments[k, d] -= math.expm1(-dt / _MEMORY_S) * (value - moments[k, d])
        errors[d] = moments[0, d] - moments[1, d] ** 2 / (moments[2, d] + 1e-18)
    least = best
    for d in range(len(errors) - 1):
        least = d if errors[d] < errors[least] else least
    if (
        errors[best] > better * errors[least] + _LEAST_ERROR**2
        and errors[-1] > _BETTER * errors[least] + _LEAST_ERROR**2
    ):
        return least
    return 0 if _LEAST_ERROR**2 < errors[0] < errors[best] else best
