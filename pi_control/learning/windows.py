"""From noisy samples at any rate to observations of the model's equation.

Samples are averaged into bins of about 20 ms, and the equation is evaluated at each bin. An
observation is a smooth window over five of these, applied to both sides alike: that removes
most of the noise that differencing makes, and no bias comes of the filter.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from pi_control.dynamics.basis import FRICTION_SPEED, Basis, evaluate_basis, fill_features
from pi_control.dynamics.model import LearnedModel
from pi_control.estimation.delay import DelayEstimator
from pi_control.estimation.effort_log import EffortLog
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, dot, split
from pi_control.robot.rigid_body import Exchange

WINDOWS_PER_S = 25  # at most 33, and fewer from a sensor under 50 Hz
_MIN_BIN_S = 0.015
_STRIBECK_SPEED, _STRIBECK_SHARE = 0.05, 0.4  # at low speed, friction is this unreliable
_WEIGHTS = np.array([1.0, 3.0, 4.0, 3.0, 1.0]) / 12
_RING_WEIGHTS = [np.roll(_WEIGHTS, turn) for turn in range(len(_WEIGHTS))]
_HOP = 2  # bins between windows
_FIRST_DIFFERENCE_GAIN = float(np.sum(np.convolve(_WEIGHTS, [0.5, 0.0, -0.5]) ** 2))
_SECOND_DIFFERENCE_GAIN = float(np.sum(np.convolve(_WEIGHTS, [1.0, -2.0, 1.0]) ** 2))
_JUMP_NOISE_GAIN = _FIRST_DIFFERENCE_GAIN**-0.5  # from a window's mean to a jump between bins


class Window(NamedTuple):
    """Means over one window, or the values at one of its bins."""

    inputs: Array  # (D,)
    features: Array  # (n, P)
    targets: Array  # (n,) the torque that the URDF's part of the model leaves unexplained
    q: Array  # (n,)
    magnitude: Array  # (n,) the size of the acceleration
    acceleration_variance: Array  # (n,) that the sensors put into a window's mean
    sticking: Array  # (n,) the share of the time in which friction could point either way
    timing_error: Array  # (n,) the torque by which a wrong delay would put it out


class Windows:
    def __init__(self, model: LearnedModel, efforts: EffortLog, delay: DelayEstimator) -> None:
        """The `delay` is estimated here, from the same bins."""
        self._model, self._efforts, self._delay = model, efforts, delay
        n, m, prior = model.n, model.m, model.prior
        shapes = [(len(prior.basis.inputs),), (n, len(prior.relevance)), *[(n,)] * 6]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self._layout = list(zip([0, *ends[:-1]], ends, shapes, strict=True))
        # One packed Window for each of the last bins, in a ring.
        self._ring = np.zeros((len(_WEIGHTS), ends[-1]))
        self._views = [self._unpack(row) for row in self._ring]
        self._sum = np.zeros(2 + model.layout.size)  # count, t, q, v, impulse
        self._bins: deque[Array] = deque(maxlen=3)
        actuated, max_effort = model.robot.actuated, model.robot.max_effort
        # For each motor: the model's torque per effort, and effort per acceleration.
        self._units = np.array(
            [
                prior.torque_scale[actuated] / max_effort,
                max_effort / prior.acceleration_scale[actuated],
            ]
        )
        self._implied, self._implied_std = np.zeros((2, m))
        self._point, self._slip = np.zeros(model.layout.size), np.zeros(n)
        self._functions = np.zeros((2, len(prior.basis.variables)))
        self.restart()

    def restart(self) -> None:
        """No window spans this moment."""
        self._sum[:] = 0.0
        self._bins.clear()
        self._evaluated = 0
        self._elapsed_s, self._bin_start_s = 0.0, -math.inf
        self._impulse = np.zeros(self._model.m)
        self._delay.restart()

    def add(
        self, t: float, measured: Array, effort: Array, dt: float, noise_std: Array
    ) -> Window | None:
        """Take the sample (2n,) that came at t, after `dt` under the mean `effort`."""
        self._elapsed_s += dt
        _add_sample(self._elapsed_s, measured, effort, dt, self._impulse, self._sum)
        if self._elapsed_s - self._bin_start_s < _MIN_BIN_S:
            return None
        self._bins.append(self._sum / self._sum[0])
        self._bins[-1][0] = self._sum[0]
        self._sum[:], self._bin_start_s = 0.0, self._elapsed_s
        if len(self._bins) < 3:
            return None
        middle = self._views[self._evaluated % len(_WEIGHTS)]
        self._evaluate(middle, noise_std)
        self._time_the_effort(middle, t - self._elapsed_s)
        self._evaluated += 1
        beyond_first = self._evaluated - len(_WEIGHTS)
        if beyond_first < 0 or beyond_first % _HOP:
            return None
        return self._unpack(_RING_WEIGHTS[self._evaluated % len(_WEIGHTS)] @ self._ring)

    def _unpack(self, packed: Array) -> Window:
        return Window(*(packed[start:end].reshape(shape) for start, end, shape in self._layout))

    def _evaluate(self, out: Window, noise_std: Array) -> None:
        model, prior, (before, middle, after) = self._model, self._model.prior, self._bins
        exchange, point, slip = model.body.exchange, self._point, self._slip
        _differentiate(before, middle, after, noise_std, prior.basis, exchange, point, slip, out)
        if prior.basis.knows_inertia:
            model.body.update_regressor()
        _fill(prior.basis, exchange, prior.parameters, point, slip, self._functions, out)

    def _time_the_effort(self, middle: Window, origin_s: float) -> None:
        model, (before, _, after) = self._model, self._bins
        implied = self._implied, self._implied_std
        _imply_effort(
            model.prior.basis, model.step.weights, self._units, self._point, middle, *implied
        )
        self._delay.update(self._efforts, (origin_s + before[1], origin_s + after[1]), *implied)
        middle.timing_error[:] *= self._delay.spread_s


@kernel
def _add_sample(
    t: float, measured: Array, effort: Array, dt: float, impulse: Array, sums: Array
) -> None:
    sums[0] += 1.0
    sums[1] += t
    for i in range(len(measured)):
        sums[2 + i] += measured[i]
    for i in range(len(effort)):
        impulse[i] += dt * effort[i]
        sums[2 + len(measured) + i] += impulse[i]


@kernel
def _imply_effort(
    basis: Basis,
    weights: Array,
    units: Array,
    point: Array,
    middle: Window,
    effort: Array,
    std: Array,
) -> None:
    """The effort that a bin's motion needs, and its noise. Puts the timing error into torque."""
    for i, j in enumerate(basis.actuated):
        effort[i] = -middle.targets[j] / units[0, i]
        if basis.knows_inertia:
            missing = dot(middle.features[j], weights, len(weights)) - middle.targets[j]
            effort[i] = split(point, len(middle.q))[2][i] + missing
        std[i] = _JUMP_NOISE_GAIN * math.sqrt(middle.acceleration_variance[j]) * units[1, i]
        middle.timing_error[j] *= units[0, i]


@kernel
def _differentiate(
    before: Array,
    middle: Array,
    after: Array,
    noise_std: Array,
    basis: Basis,
    body: Exchange,
    point: Array,
    slip: Array,
    out: Window,
) -> None:
    """The point and acceleration at the middle bin, from both sensors by inverse variance."""
    n = len(slip)
    early, late = middle[1] - before[1], after[1] - middle[1]
    dt = 0.5 * (early + late)
    for j in range(n):
        q, v = 2 + j, 2 + n + j
        speed_early, speed_late = (middle[q] - before[q]) / early, (after[q] - middle[q]) / late
        speed = 0.5 * (speed_early * late + speed_late * early) / dt
        acceleration = (speed_late - speed_early) / dt
        speed_variance = 0.5 * (noise_std[j] / dt) ** 2 / middle[0]
        variance = _SECOND_DIFFERENCE_GAIN * (noise_std[j] / dt**2) ** 2 / middle[0]
        if not math.isnan(before[v] + middle[v] + after[v]):
            sensor_variance = noise_std[n + j] ** 2 / middle[0]
            share = speed_variance / (speed_variance + sensor_variance)
            speed += share * (middle[v] - speed)
            speed_variance *= 1.0 - share
            share = variance / (variance + _FIRST_DIFFERENCE_GAIN * sensor_variance / dt**2)
            acceleration += share * (0.5 * (after[v] - before[v]) / dt - acceleration)
            variance *= 1.0 - share
        point[j], point[n + j], out.q[j] = middle[q], speed, middle[q]
        out.magnitude[j], out.acceleration_variance[j] = abs(acceleration), variance
        least_speed = FRICTION_SPEED + 2.0 * math.sqrt(speed_variance)
        creeping = _STRIBECK_SHARE * math.exp(-abs(speed) / _STRIBECK_SPEED)
        out.sticking[j], out.timing_error[j] = 1.0 if abs(speed) < least_speed else creeping, 0.0
        slip[j] = clip(speed / max(least_speed, abs(acceleration) * dt), -1.0, 1.0)
        i = body.order[j]
        body.q[i], body.v[i], body.a[i] = middle[q], speed * basis.knows_drift, acceleration
    for i in range(2 * n, len(point)):
        point[i] = 0.5 * (after[2 + i] - before[2 + i]) / dt
        rise = (after[2 + i] - middle[2 + i]) / late - (middle[2 + i] - before[2 + i]) / early
        out.timing_error[basis.actuated[i - 2 * n]] = rise / dt


@kernel
def _fill(
    basis: Basis,
    body: Exchange,
    parameters: Array,
    point: Array,
    slip: Array,
    functions: Array,
    out: Window,
) -> None:
    n, links = len(slip), len(body.regressor)
    evaluate_basis(point, n, functions[0], functions[1])
    fill_features(basis, functions[0], slip, body.regressor, body.a, body.order, out.features)
    for d in range(len(basis.inputs)):
        out.inputs[d] = functions[0, basis.inputs[d]]
    for j in range(n):
        i = body.order[j]
        out.targets[j] = -body.a[i]
        if basis.knows_inertia:
            out.targets[j] *= parameters[links + i]
            out.targets[j] -= dot(body.regressor[:, i], parameters, links)
    if basis.knows_inertia:
        for i in range(len(basis.actuated)):
            out.targets[basis.actuated[i]] += split(point, n)[2][i]
