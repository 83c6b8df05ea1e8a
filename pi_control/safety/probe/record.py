"""The probe's record, and which command it shows to drive each joint.

While joint j slides, an effort is fitted, with no coefficient below zero, by

    u = scale · (M a)_j + rotor · a_j + coulomb · sign v_j + viscous · v_j + weight,

where M is the links' mass matrix. Both sides are averaged over the same short windows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot

_WINDOW_S, _SMOOTHING_S = 0.012, 0.02  # the second is for velocities that are noisy or missing
_QUIET = 0.55  # rad/s² or m/s²: noise of acceleration, up to which a short window will do
_QUIET_SAMPLES = 20
_LONG_WINDOW_S = 0.04
DELAYS_S = 1e-3 * np.array([0, 2, 4, 7, 10, 15, 20, 30, 40, 55, 70])
_SLIDING, _SLIDING_SHARE = 0.03, 0.75  # rad/s or m/s, for this share of a window
_LEAST_WINDOWS = 5
MOST_WINDOWS = 15  # that count as independent: errors of the model's form do not average out
_CONVINCING = 0.15  # another command leaves at most this share unexplained,
_BETTER = 4.0  # and the joint's own leaves this many times more
_EVIDENCE = 12.0  # twice the log of the odds, which few windows cannot give by chance
_MOST_FRICTION = 0.4  # of full effort
_LEAST_CORRELATION = 0.5
_TELLING = 0.12  # of full effort: a change that any working motor shows
_LIKELY_DELAY_S = 0.005
_CLEAR = 0.04  # left unexplained by a joint's own command, which settles the matter
_G = 9.81
_LEAST_SCALE = 0.2  # of the URDF's masses
_MOST_WEIGHT = 4.0, 0.1  # times the URDF's, plus this share of full effort


class Windows(NamedTuple):
    """Means over each window: (windows, n)."""

    q: Array
    v: Array
    a: Array
    slip: Array  # the sign of v
    slides: Array  # bool: it hardly sticks
    efforts: Array  # (delays, windows, n)
    overlap: int  # windows that share a sample


class Fit(NamedTuple):
    weight: float
    inertia: float  # the joint's own
    unexplained: float  # share of the effort's variance
    both_ways: bool  # whether it has slid so, and so often that the numbers mean something


class ProbeRecord:
    def __init__(
        self, robot: Robot, mass: Array, weight: Array, jacobian: Array, payload: Array
    ) -> None:
        """At the probe's pose: the URDF's `mass` (n, n), `weight` (n,) and the end effector's
        `jacobian` (3, n); and the weight (n,) that a `payload` beside it may put on each joint.
        """
        self._jacobian, self._payload = jacobian, payload
        self._robot, self._mass, self._rows = robot, mass, list[Array]()
        self._most_weight = _MOST_WEIGHT[0] * np.abs(weight)
        self._full = robot.max_effort[np.argsort(robot.actuated)]
        self._most_weight += _MOST_WEIGHT[1] * self._full
        self._impulse = np.zeros(len(mass))
        self._windows: Windows | None = None

    def add(self, t: float, sample: Array, effort: Array, dt: float) -> None:
        """The (q, v) at t, and the mean effort (m,) that was sent during the `dt` before."""
        self._impulse[self._robot.actuated] += dt * effort
        self._rows.append(np.concatenate([[t], sample, self._impulse]))
        self._windows = None

    @property
    def windows(self) -> Windows:
        self._windows = self._windows or _windows(np.array(self._rows), _WINDOW_S)
        return self._windows

    def longer_windows(self) -> Windows:
        return _windows(np.array(self._rows), _LONG_WINDOW_S)

    def knows(self, j: int) -> bool:
        """Whether joint j has slid enough to be fitted."""
        enough = len(self._rows) > _LEAST_WINDOWS
        return enough and bool(self.windows.slides[:, j].sum() >= _LEAST_WINDOWS)

    def fit(self, j: int, efforts: Array) -> Fit:
        """Of joint j's motion to `efforts` (windows,)."""
        rows = self.windows.slides[:, j]
        a, v, u = self.windows.a[rows], self.windows.v[rows, j], efforts[rows]
        columns = np.column_stack([a @ self._mass[j], a[:, j], self.windows.slip[rows, j], v])
        # Until it slides both ways, friction counts as weight.
        columns[:, 2] *= np.ptp(columns[:, 2]) > 1.0
        variance = u.var() + 1e-18
        u = u - _LEAST_SCALE * columns[:, 0]
        means, sizes = columns.mean(axis=0), columns.std(axis=0) + 1e-12
        coefficients, miss = nnls((columns - means) / sizes, u - u.mean())
        weight = u.mean() - means @ (coefficients / sizes)
        scale, rotor = (coefficients / sizes)[:2]
        inertia = (_LEAST_SCALE + scale) * self._mass[j, j] + rotor
        both_ways = (
            np.ptp(columns[:, 2]) > 1.5 and len(u) > 0.5 * MOST_WINDOWS * self.windows.overlap
        )
        return Fit(weight, inertia, (miss**2 + 1e-18) / (len(u) * variance), bool(both_ways))

    def fits(self) -> tuple[int, float, dict[int, Fit]]:
        """The index of the likeliest delay, its log odds against none, and the joints' fits."""
        known = [j for j in range(len(self._mass)) if self.knows(j)]
        if not known:
            return 0, 0.0, {}
        by_delay = [{j: self.fit(j, u[:, j]) for j in known} for u in self.windows.efforts]
        scores = -DELAYS_S / _LIKELY_DELAY_S
        for j in known:
            misses = np.array([fits[j].unexplained for fits in by_delay])
            count = min(self.windows.slides[:, j].sum() / self.windows.overlap, MOST_WINDOWS)
            # Few windows, or a poor fit, would favour some delay by chance.
            if by_delay[0][j].both_ways and misses.min() < _CONVINCING:
                scores -= 0.5 * count * np.log(misses + 0.01)
        best = int(np.argmax(scores))
        return best, scores[best] - scores[0], by_delay[best]

    def _own_miss(self, j: int) -> float:
        """The share of its own command that joint j's motion leaves unexplained, at best."""
        least = 1.0
        for delayed in self.windows.efforts[:, :, j]:
            if (least := min(least, self.fit(j, delayed).unexplained)) < _CLEAR:
                break
        return least

    def _obeys(self, j: int, rival: int) -> bool:
        """Whether joint j follows its own command well, and better than the `rival`'s."""
        return self.knows(j) and self._own_miss(j) < min(
            _CONVINCING, self.fit(j, self.windows.efforts[1, :, rival]).unexplained
        )

    def other_source(self, j: int, lenient: bool = False) -> int | None:
        """The joint whose command drives j instead of its own: j itself, if that is reversed."""
        if not self.knows(j) or (own := self._own_miss(j)) < _CLEAR:
            return None
        independent = self.windows.slides[:, j].sum() / self.windows.overlap
        better = _BETTER if lenient else max(_BETTER, np.exp(_EVIDENCE / independent))
        misses = np.array([self._other_miss(j, k) for k in range(len(self._mass))])
        misses[misses > min(_CONVINCING, own / better)] = np.inf
        misses[j] /= _BETTER  # one fault is likelier than two
        return int(np.argmin(misses)) if misses.min() < np.inf else None

    def _coupling(self, j: int) -> float:
        """By how much a payload's torque may have changed, as other joints moved it."""
        q, _, a = (each[self.windows.slides[:, j]] for each in self.windows[:3])
        a[:, j] = 0.0  # that only adds to its inertia
        change = np.linalg.norm(np.ptp(a @ self._jacobian.T, axis=0)) / _G + np.ptp(q[:, j])
        return float(min(self._payload[j] * change, _TELLING * self._full[j]))

    def since(self, j: int, k: int, first: int) -> Array:
        """Joint j's mean acceleration, and the command that it follows if k is its source, over the
        windows from the `first` on.
        """
        a, efforts = self.windows.a[first:, j], self.windows.efforts[1, first:, k]
        return np.array([a.mean(), efforts.mean() * (-1) ** (k == j)])

    def _other_miss(self, j: int, k: int) -> float:
        """The share of k's command, or of its own reversed, that j's motion leaves unexplained."""
        rows = self.windows.slides[:, j]
        commands = self.windows.efforts[1:8:2, :, k] * (-1.0 if k == j else 1.0)
        command, a = commands[0, rows], self.windows.a[rows, j]
        changes = np.ptp(command) > self._coupling(j)
        follows = np.cov(command, a)[0, 1] > _LEAST_CORRELATION * command.std() * a.std()
        if not (changes and follows) or (k != j and self._obeys(k, j)):
            return np.inf
        best = min((self.fit(j, delayed) for delayed in commands), key=lambda fit: fit.unexplained)
        way = np.sign(self.windows.slip[rows, j].mean())
        friction = way * np.clip(way * best.weight, 0.0, _MOST_FRICTION * self._full[j])
        return best.unexplained if abs(best.weight - friction) < self._most_weight[j] else np.inf


def _windows(table: Array, window_s: float) -> Windows:
    t, (q, v, impulse) = table[:, 0], np.split(table[:, 1:], 3, axis=1)
    dt = np.median(np.diff(t))
    sent = np.array([[np.interp(t - d, t, each) for each in impulse.T] for d in DELAYS_S])
    sent, width, least = sent.transpose(2, 0, 1), max(round(window_s / dt), 1), _SLIDING
    smoothing = max(round(_SMOOTHING_S / dt), width)
    noise = np.where(np.isnan(v[-1]), np.inf, _noise(np.nan_to_num(v)))
    rough = noise.mean() > _QUIET * width * dt and smoothing > 1
    if (rough or np.isinf(noise).any()) and len(t) > 3 * smoothing + 2:
        width, by_position = smoothing, noise > 2.0 * _noise(q) / (smoothing * dt)
        t, q, v, sent = (_means(each, width) for each in (t, q, np.nan_to_num(v), sent))
        differenced = (q[width:] - q[:-width]) / (t[width:] - t[:-width])[:, None]
        t, q, v, sent = (_means(each, width) for each in (t, q, v, sent))
        v = np.where(by_position, differenced, v)
    elif window_s > _WINDOW_S:
        t, q, v, sent = (_means(each, width) for each in (t, q, v, sent))
    v, width = np.nan_to_num(v), min(width, len(t) - 1)
    seconds = (t[width:] - t[:-width])[:, None]
    efforts = (sent[width:] - sent[:-width]).transpose(1, 0, 2) / seconds
    a, slip = (v[width:] - v[:-width]) / seconds, np.clip(v / least, -1.0, 1.0)
    slides = _means(1.0 * (np.abs(v) > least), width) > _SLIDING_SHARE
    return Windows(
        _means(q, width), _means(v, width), a, _means(slip, width), slides, efforts, width
    )


def _noise(values: Array) -> Array:
    """σ of each column's white noise, by its second differences before the pulses grow."""
    return 0.6 * np.median(np.abs(np.diff(values[:_QUIET_SAMPLES], 2, axis=0)), axis=0)


def _means(values: Array, width: int) -> Array:
    """Over each `width` intervals of the first axis, by the trapezoid rule."""
    sums = np.cumsum(0.5 * (values[1:] + values[:-1]), axis=0)
    sums = np.concatenate([0.0 * sums[:1], sums])
    return (sums[width:] - sums[:-width]) / width
