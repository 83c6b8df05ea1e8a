"""What a sample can be asked without a model: do its time, positions and velocities agree?"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from pi_control.numerics.compiled import Array, kernel, zeros
from pi_control.numerics.linalg import split, wrap_angle
from pi_control.numerics.structs import Struct
from pi_control.robot.robot import Robot

MAX_GAP_S = 0.25  # nothing is learned or predicted across a longer silence
_MIN_INTERVAL_S = 1e-5
_MAX_SPEED, _MAX_KICK = 1e3, 10.0  # rad/s or m/s: a faster reading is garbage; so is such a step
_MAX_ACCELERATION = 400.0  # rad/s² or m/s²
_MOVING = 0.1  # rad/s or m/s
_JUMP, _NOISE_MULTIPLE = 0.03, 8.0  # rad or m, and mean misses, by which a position may miss
_WARY_SHARE = 0.2  # of the travel, by which a velocity may be wrong once a sample was refused
_FIRST_MISS, _MISS_MEMORY = 0.01, 20.0  # rad or m; samples
_PATIENCE_S, _WITNESSES = 0.05, 3  # a defect that lasts this long, in this many samples, stays
_COMPARING_S, _MAX_DISAGREEMENT = 0.2, 0.6  # of velocity with position, as a share of the travel
_FLICKERS, _FLICKERS_A_REPEAT = 20, 2  # reversals of its step, that show a reading to be noisy
_BELIEVED, _COPY = -1, -2  # verdicts; any other is the joint that jumped


@dataclass(frozen=True)
class _Readings(Struct):
    wraps: Array  # (n,) bool
    raw: Array  # (2n,) the last believed sample, as it came
    sample: Array  # (2n,) that sample, unwrapped and less the offsets; v is NaN where it is no use
    speed: Array  # (n,) by its positions
    miss: Array  # (n,) by how much a position usually misses the one expected
    resolution: Array  # (n,) the least step that a position has made
    memory: Array  # (1,) samples in the mean `miss`, the first guess included
    jitter: Array  # (2, n) the velocity's last step, and about the σ of its noise
    offset: Array  # (n,) by which each encoder has jumped
    comparison: Array  # (2, n) recent travel that the velocity does not show, and all travel
    velocity_use: Array  # (n,) 0 until it is first non-zero, then 1; -1 once it has lied
    repeated: Array  # (n,) s for which the position has been exactly the same
    repeats: Array  # (4, n) repeats in a row, now and at most before; all repeats; reversals


class SensorCheck:
    def __init__(self, robot: Robot) -> None:
        self._robot, n = robot, len(robot.joints)
        self.readings = _Readings(
            robot.wraps, *zeros(2 * n, 2 * n, n, n, n, 1, (2, n), n, (2, n), n, n, (4, n))
        )
        self.readings.miss[:], self.readings.memory[:] = _FIRST_MISS, 1.0
        self.readings.resolution[:] = _FIRST_MISS
        self.unused: Counter[str] = Counter()
        self.reset()

    def reset(self) -> None:
        """Allow a jump in state and time."""
        self.time, self.dt = math.nan, 0.0  # of the last believed sample; 0 after a restart
        self.fault, self.refusing, self._joint = "", False, -1  # the one that has jumped
        self.readings.offset[:] = self.readings.velocity_use[:] = 0.0
        self._suspect, self._witnesses, self._suspect_since = self.readings.raw, 0, math.nan

    @property
    def noisy(self) -> Array:
        """(n,) bool: the positions that hardly repeat while their sensor works."""
        run, _, repeats, reversals = self.readings.repeats
        return reversals >= _FLICKERS + _FLICKERS_A_REPEAT * (repeats - run)

    def take(self, t: float, raw: Array) -> bool:
        """Whether (q, v) is believed. It is then in `readings.sample`."""
        dt = t - self.time
        if -MAX_GAP_S <= dt < _MIN_INTERVAL_S:
            self.unused["out of order"] += dt < 0.0
            return False
        if self.refusing and np.array_equal(raw, self.readings.raw, equal_nan=True):
            self._refuse(t, raw, _COPY)  # however long that goes on
            return False
        if not 0.0 < dt <= MAX_GAP_S:
            _restart(self.readings, raw)
            dt = 0.0
        elif (verdict := _judge(self.readings, raw, dt, self._joint)) != _BELIEVED:
            self._refuse(t, raw, verdict)
            return False
        self.time, self.dt, self._witnesses, self.refusing, self._joint = t, dt, 0, False, -1
        return True

    def _refuse(self, t: float, raw: Array, verdict: int) -> None:
        self.refusing, readings = True, self.readings
        if verdict == _COPY:
            self.unused["repeated values"] += 1
            if t - self.time > _PATIENCE_S:
                self.fault = self.fault or (
                    f"The values of {list(self._robot.joints)} have not changed for "
                    f"{t - self.time:.2f} s, though their time has. Have the driver read faster."
                )
            return
        self.unused["impossible jump"] += 1
        q, before = self._robot.layout.q, self._suspect
        if not (self._witnesses and abs(raw[verdict] - before[verdict]) < 10 * _JUMP):
            self._witnesses, self._suspect_since, self._joint = 0, t, verdict
            ahead = readings.raw[q] + (t - self.time) * readings.speed
            self._jump = self._robot.difference(raw[q], ahead)
        self._suspect, self._witnesses = raw, self._witnesses + 1
        if self._witnesses >= _WITNESSES and t - self._suspect_since >= 0.5 * _PATIENCE_S:
            # The encoder's steps are still good, so a stop can go on with them.
            jumped = np.abs(self._jump) > min(_JUMP, 0.5 * abs(self._jump[verdict]))
            readings.offset[:] += jumped * self._jump
            self._witnesses = 0
            self.fault = self.fault or (
                f"The position of '{self._robot.joints[verdict]}' jumped by "
                f"{self._jump[verdict]:.3g}, which the joint cannot do. Check its encoder."
            )


@kernel
def _restart(last: _Readings, raw: Array) -> None:
    last.comparison[:], last.repeated[:], last.raw[:] = 0.0, 0.0, 0.0
    for j in range(len(last.wraps)):
        q = raw[j] - last.offset[j]
        _keep(last, j, wrap_angle(q) if last.wraps[j] else q, raw)
        v = last.sample[len(last.wraps) + j]
        last.speed[j] = 0.0 if math.isnan(v) else v


@kernel
def _keep(last: _Readings, j: int, q: float, raw: Array) -> None:
    n = len(last.wraps)
    v = raw[n + j]
    if last.velocity_use[j] == 0.0 and abs(v) > 0.0:
        last.velocity_use[j] = 1.0
    # Nothing that moves reads exactly zero a moment later, but a sensor that has dropped out does.
    usable = abs(v) < _MAX_SPEED and not (v == 0.0 and abs(last.raw[n + j]) > _MOVING)
    last.raw[j], last.raw[n + j], last.sample[j] = raw[j], v, q
    last.sample[n + j] = v if last.velocity_use[j] > 0.0 and usable else math.nan


@kernel
def _step(last: _Readings, raw: Array, j: int) -> float:
    step = raw[j] - last.offset[j] - last.sample[j]
    return wrap_angle(step) if last.wraps[j] else step


@kernel
def _judge(last: _Readings, raw: Array, dt: float, suspect: int) -> int:
    """For a `suspect` joint, the passing of time no longer makes a jump possible."""
    n, copy, moving = len(last.wraps), True, False
    (q, v, _), last_v = split(raw, n), split(last.sample, n)[1]
    for j in range(n):
        wary = j == suspect
        reported = abs(v[j]) if abs(v[j]) < _MAX_SPEED else 0.0
        # A collision can stop or reverse a joint, so the whole of its speed counts.
        speed = abs(last.speed[j]) if math.isnan(last_v[j]) else max(abs(last_v[j]), reported)
        unseen = _MAX_ACCELERATION * dt * (math.isnan(last_v[j]) and not wary)
        travel, slack = 0.5 * (last_v[j] + v[j]) * dt, 2.0 * speed
        slack = _WARY_SHARE * speed + 0.5 * abs(v[j] - last_v[j]) if wary else slack
        if not abs(travel) < _MAX_SPEED * dt:
            travel, slack = 0.0, 2.0 * speed + 0.5 * unseen
        reach = _JUMP + _NOISE_MULTIPLE * last.miss[j] + slack * dt
        kick = _MAX_KICK + 2.0 * abs(last.speed[j]) + 10.0 * _MAX_ACCELERATION * dt
        if not (abs(_step(last, raw, j) - travel) <= reach and reported <= kick):
            return j
        copy = copy and q[j] == last.raw[j] and v[j] == last.raw[n + j]
        moving = moving or reported > 0.0
        copy = copy and not last.repeated[j]
    if copy and moving:
        return _COPY
    last.memory[0] = min(last.memory[0] + 1.0, _MISS_MEMORY)
    for j in range(n):
        step, before = _step(last, raw, j), last_v[j]
        repeats = q[j] == last.raw[j]
        last.repeats[1, j] = max(last.repeats[1, j], last.repeats[0, j] * (not repeats))
        last.repeats[0, j] = (last.repeats[0, j] + 1.0) * repeats
        last.repeats[2, j] += repeats
        if not repeats:
            last.resolution[j] = min(last.resolution[j], abs(step))
        last.repeats[3, j] += step * last.speed[j] < 0.0 and not repeats
        last.repeated[j] = (last.repeated[j] + dt) * repeats
        _keep(last, j, last.sample[j] + step, raw)
        travel = 0.5 * (before + last_v[j]) * dt
        miss = step - (last.speed[j] * dt if math.isnan(travel) else travel)
        last.miss[j] += (abs(miss) - last.miss[j]) / last.memory[0]
        last.speed[j] = step / dt
        if not math.isnan(travel):
            change = last_v[j] - before
            noise = min(0.5 * abs(change - last.jitter[0, j]), 3.0 * last.jitter[1, j] + 0.005)
            last.jitter[0, j] = change
            last.jitter[1, j] += (noise - last.jitter[1, j]) / _MISS_MEMORY
        if not (repeats or math.isnan(travel)):
            _compare(last, j, step, travel, dt)
    return _BELIEVED


@kernel
def _compare(last: _Readings, j: int, step: float, travel: float, dt: float) -> None:
    """A velocity that does not show the change of position is given up."""
    sums, fading = last.comparison, math.exp(-dt / _COMPARING_S)
    sums[0, j] = fading * sums[0, j] + step - travel
    sums[1, j] = fading * sums[1, j] + abs(travel)
    allowed = 0.5 * _JUMP + _NOISE_MULTIPLE * last.miss[j] + _MAX_DISAGREEMENT * sums[1, j]
    if abs(sums[0, j]) > allowed:
        last.velocity_use[j] = -1.0
