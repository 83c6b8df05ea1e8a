"""Estimating how long a command takes to act.

For each candidate delay, the jumps of the effort so delayed are regressed on the jumps of the
effort that the motion implies. The gain is left free, so a wrong model misleads it little.
"""

import math

import numpy as np

from pi_control.estimation.effort_log import EffortLog, mean_effort
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip

MAX_DELAY_S = 0.08
_CANDIDATES_S = np.linspace(0.0, MAX_DELAY_S, 33)
_PRIOR_MEAN_S = 0.015
_TYPICAL_ERROR = 0.05  # of full effort
_GAIN_SPREAD = 0.4
_MEMORY_JUMPS = 200.0
_MIN_JUMP = 4.0  # in standard deviations of the noise, which feedback echoes at no delay


class DelayEstimator:
    def __init__(self, max_effort: Array, known_s: float | None) -> None:
        self._known, self._max_effort = known_s is not None, max_effort
        self.delay_s = self._prior_s = known_s or 0.0
        self.spread_s = 0.0 if self._known else _PRIOR_MEAN_S
        m, count = len(max_effort), len(_CANDIDATES_S)
        self._sums = np.zeros((m, 2 + 2 * count))  # jumps, Σy², then each Σx² and Σxy
        self._last = np.zeros((count + 1, m))  # each candidate's effort, then the implied one
        self._now = np.zeros((count + 1, m))
        self._scores = np.zeros(count)
        self.restart()

    def assume(self, delay_s: float) -> None:
        """Begin from a rough measurement, unless the delay is known."""
        if not self._known:
            self.delay_s = self._prior_s = delay_s

    def restart(self) -> None:
        self._last[:] = np.nan

    def update(
        self, log: EffortLog, span: tuple[float, float], implied: Array, noise_std: Array
    ) -> None:
        """Take the mean effort (m,) that the motion over `span` implies, with its noise."""
        if self._known:
            return
        self._now[-1] = implied
        sums = self._last, self._now, self._sums
        estimate = _accumulate(
            log.rows, *span, noise_std, self._max_effort, *sums, self._scores, self._prior_s
        )
        if estimate is not None:
            self.delay_s, self.spread_s = estimate
        self._last, self._now = self._now, self._last


@kernel
def _accumulate(
    log: Array,
    begin: float,
    end: float,
    noise_std: Array,
    max_effort: Array,
    last: Array,
    now: Array,
    sums: Array,
    scores: Array,
    prior_s: float,
) -> tuple[float, float] | None:
    """The delay and its spread, if the effort has jumped."""
    count, changed = len(_CANDIDATES_S), False
    for d in range(count):
        mean_effort(log, begin - _CANDIDATES_S[d], end - _CANDIDATES_S[d], now[d])
    for i in range(len(max_effort)):
        # Bounded above, since a wrong delay makes the noise look larger than it is.
        threshold = clip(_MIN_JUMP * noise_std[i], 0.02 * max_effort[i], 0.35 * max_effort[i])
        y, largest = now[count, i] - last[count, i], 0.0
        for d in range(count):
            largest = max(largest, abs(now[d, i] - last[d, i]))
        if abs(y) < math.inf and largest > threshold:
            changed = True
            for k in range(sums.shape[1]):
                sums[i, k] *= 1.0 - 1.0 / _MEMORY_JUMPS
            sums[i, 0] += 1.0
            sums[i, 1] += y * y
            for d in range(count):
                x = now[d, i] - last[d, i]
                sums[i, 2 + d] += x * x
                sums[i, 2 + count + d] += x * y
    return _most_probable(sums, max_effort, scores, prior_s) if changed else None


@kernel
def _most_probable(
    sums: Array, max_effort: Array, scores: Array, prior_s: float
) -> tuple[float, float]:
    count, best = len(scores), 0
    for d in range(count):
        scores[d] = -abs(_CANDIDATES_S[d] - prior_s) / _PRIOR_MEAN_S
        for i in range(len(sums)):
            # As if two jumps of a typical error had been seen, and one that says the gain is 1.
            error = (_TYPICAL_ERROR * max_effort[i]) ** 2
            xx, xy, yy = sums[i, 2 + d], sums[i, 2 + count + d], sums[i, 1]
            anchor = error / _GAIN_SPREAD**2
            explained = max(xy + anchor, 0.0) ** 2 / (xx + anchor)
            residual = 1.01 * yy + anchor - explained + 2.0 * error
            scores[d] -= 0.5 * (sums[i, 0] + 2.0) * math.log(residual)
        if scores[d] > scores[best]:
            best = d
    total, squares = 0.0, 0.0
    for d in range(count):
        weight = math.exp(scores[d] - scores[best])
        total += weight
        squares += weight * (_CANDIDATES_S[d] - _CANDIDATES_S[best]) ** 2
    return _CANDIDATES_S[best], math.sqrt(squares / total)
