"""Whether each motor does as it is told, by the verified model."""

import math

import numpy as np

from pi_control.estimation.observer import Estimate
from pi_control.numerics.compiled import Array, kernel
from pi_control.robot.robot import Robot

_RACING, _MAX_RACING_S = 1.5, 0.15  # times the speed limit; for this long is a fault
_STALL_EFFORT, _STALL_TRAVEL = 0.95, 0.02  # of the limit; rad or m
_ANSWER = 0.003  # rad or m, beyond the noise, that show a motor to be connected
UNPROVEN_EFFORT = 0.42  # of the limit, beyond holding, until then: enough for any friction
_MAX_UNANSWERED_S = 0.5
_MISMATCH, _GROWTH = 0.4, 1.5  # of a command that a motor follows; by which it must have grown
_MISWIRED_S = 0.01, 0.07  # and for how long: once it is proven, longer than a command can be late
_TRIAL_S = 0.05  # without effort, in which a miswired motor's residual fades
_MOVING = 0.05  # rad/s or m/s
_BRISK = 0.3  # rad/s or m/s: a motor that gets so fast as the model says is wired rightly
_LEAST_EFFORT = 0.03  # of the limit, beyond friction, from which its effect can be judged


def miswiring(robot: Robot, driven: int, source: int) -> str:
    """The fault of the motor `driven`, which follows the command of `source`."""
    name, other = robot.actuated_joints[driven], robot.actuated_joints[source]
    if driven == source:
        return f"'{name}' moves against its effort. Check the sign of its motor and its encoder."
    return (
        f"'{name}' follows the effort of '{other}'. Check the order of the joints and the cables."
    )


def silence(robot: Robot, motors: Array) -> str:
    """The fault of the `motors` (m,) bool, which have not moved."""
    names = ", ".join(f"'{robot.actuated_joints[i]}'" for i in np.flatnonzero(motors))
    return (
        f"{names} did not move under {UNPROVEN_EFFORT:.0%} of full effort. Check the brakes, the "
        "motor power, the encoder, and that the rig's controller is active."
    )


class MotorMonitor:
    def __init__(self, robot: Robot, estimate: Estimate) -> None:
        self._robot, self._estimate, m = robot, estimate, len(robot.actuated)
        self._limits = np.array([robot.max_effort, robot.max_velocity[robot.actuated]])
        self.answered, self.cut = np.zeros((2, m))  # 1 once it has moved; 1 once it is switched off
        self.wanted = np.zeros(m)  # the last effort, before the safety filter
        self.on_trial = np.zeros(m)  # 1 while the probe tests whether it is miswired
        # Where each joint began, and where it stalls; its seconds stalled, silent and racing; and
        # the furthest that it has been.
        self._timers = np.zeros((6, m))
        # 1 once its sign is proven; the seconds since it was cut; its residual then; its source.
        self._doubt = np.zeros((4, m))
        self._runs = np.zeros((m, m, 2))  # of following another command: seconds, first effort
        self.reset()

    def reset(self) -> None:
        self.answered[:] = self.cut[:] = self._timers[:] = self._runs[:] = self._doubt[:] = 0.0
        self._timers[0], self.on_trial[:] = math.nan, 0.0

    def watch(
        self,
        dt: float,
        v: Array,
        noise: Array,
        patience_s: float,
        error: Array | None,
        stopping: bool,
    ) -> str:
        """Call after each sample, with its v and the `noise` (n,) of position. Returns any fault.

        `error` (n,) bounds the model's torque error; it is None if the inertia is not known.
        """
        robot, estimate, timers = self._robot, self._estimate, self._timers
        if error is not None:
            state = self._runs, self._doubt, self.cut
            if (pair := _miswired(estimate, v, self._limits, error, dt, stopping, *state)) >= 0:
                return miswiring(robot, *divmod(pair, len(self.cut)))
        bounds = self._limits, noise, dt, patience_s
        if not _run_timers(estimate, self.wanted, *bounds, self.answered, timers):
            return ""
        if timers[3].max() > _MAX_UNANSWERED_S:
            return silence(robot, timers[3] > 0.5 * _MAX_UNANSWERED_S)
        if timers[4].max() > _MAX_RACING_S:
            joint = robot.actuated_joints[np.argmax(timers[4])]
            return f"'{joint}' keeps breaking its speed limit. Check its motor and its load."
        return (
            f"'{robot.actuated_joints[np.argmax(timers[2])]}' has stood still at full effort for "
            f"{patience_s:g} s. Check the rig; if it should touch things, set `expect_contact`."
        )


@kernel
def _run_timers(
    estimate: Estimate,
    wanted: Array,
    limits: Array,
    noise: Array,
    dt: float,
    patience_s: float,
    answered: Array,
    timers: Array,
) -> bool:
    """Returns whether any has run out."""
    start = timers[0]
    place = timers[1]
    stalled_s = timers[2]
    silent_s = timers[3]
    racing_s = timers[4]
    furthest = timers[5]
    late = False
    for i, j in enumerate(estimate.actuated):
        q, effort, full = estimate.state[0, j], estimate.efforts[0, j], limits[0, i]
        start[i] = q if math.isnan(start[i]) else start[i]
        furthest[i] = max(furthest[i], abs(q - start[i]))
        answered[i] = max(answered[i], furthest[i] > _ANSWER + 5.0 * noise[j])
        # The bound on contact forces may hold back an effort that brakes have provoked.
        asked = wanted[i] if patience_s < math.inf else effort
        pushing = abs(asked - estimate.bias[j]) > 0.9 * UNPROVEN_EFFORT * full
        silent_s[i] = 0.0 if max(answered) else silent_s[i] + dt * pushing
        if abs(q - place[i]) > _STALL_TRAVEL + 5.0 * noise[j]:
            place[i], stalled_s[i] = q, 0.0
        stalls = abs(effort) > _STALL_EFFORT * full
        stalled_s[i] = max(stalled_s[i] + (dt if stalls else -dt), 0.0)
        races = abs(estimate.state[1, j]) > _RACING * limits[1, i]
        racing_s[i] = max(racing_s[i] + (dt if races else -0.25 * dt), 0.0)
        late = late or stalled_s[i] > patience_s or silent_s[i] > _MAX_UNANSWERED_S
        late = late or racing_s[i] > _MAX_RACING_S
    return late


@kernel
def _miswired(
    estimate: Estimate,
    v: Array,
    limits: Array,
    error: Array,
    dt: float,
    stopping: bool,
    runs: Array,
    doubt: Array,
    cut: Array,
) -> int:
    """m · motor + source, if a motor's torque is another's command, or the negative of its own.

    Such a motor is first cut on trial. A force from outside can look the same for a moment, but
    it does not end with the cut, and the motor then gets its effort back.
    """
    m, proven, cut_s, residual_then = len(cut), doubt[0], doubt[1], doubt[2]
    found = -1
    for i, j in enumerate(estimate.actuated):
        if _obeys(estimate, j, limits[0, i], error[j]):
            proven[i] = 1.0
        if 0.0 < cut_s[i] < _TRIAL_S <= cut_s[i] + dt:
            cut[i] = abs(estimate.state[2, j]) < _MISMATCH * residual_then[i]
            found = m * i + int(doubt[3, i]) if cut[i] and found < 0 else found
        cut_s[i] += dt * (cut_s[i] > 0.0)
        for k in range(0 if cut[i] or cut_s[i] or (proven[i] and not stopping) else m):
            size = _followed(estimate, i, k, limits[0, i], error[j], proven[i] > 0.0)
            size *= abs(v[j]) > _MOVING  # as sensed: the model would have a braked joint move
            run = runs[i, k]
            run[1] = min(run[1], size) if run[0] else size
            run[0] = run[0] + dt if size else 0.0
            patient = proven[i] > 0.0 and abs(estimate.state[1, j]) < _RACING * limits[1, i]
            if run[0] > _MISWIRED_S[int(patient)] and size > _GROWTH * run[1]:
                for each in (i, k):
                    cut[each], cut_s[each] = 1.0, 1e-9
                    residual_then[each] = abs(estimate.state[2, estimate.actuated[each]])
                doubt[3, i], doubt[3, k] = k, i
                break
    return found


@kernel
def _obeys(estimate: Estimate, j: int, full: float, error: float) -> bool:
    """Whether joint j proves its motor's sign: by bearing a large effort, or by moving its way."""
    own, missed, coulomb = (
        abs(estimate.efforts[1, j]),
        abs(estimate.state[2, j]),
        estimate.coulomb[j],
    )
    bears = own > 3.0 * coulomb + 0.3 * (_LEAST_EFFORT * full + coulomb)
    way = math.copysign(1.0, estimate.efforts[1, j] - estimate.bias[j])
    brisk = way * estimate.state[1, j] > _BRISK and own > 0.5 * coulomb
    return bool((bears and missed < _MISMATCH * own) or (brisk and missed < min(error, own)))


@kernel
def _followed(estimate: Estimate, i: int, k: int, full: float, error: float, proven: bool) -> float:
    """The size of k's command if motor i delivers that, or its own reversed if k is i; else 0.

    Until a motor is proven, miswiring is likelier than a force that mimics it, so less evidence
    will do. Afterwards it may still fail, but cables do not swap by themselves.
    """
    j = estimate.actuated[i]
    own, least = estimate.efforts[1, j], _LEAST_EFFORT * full + estimate.coulomb[j]
    command = -own if k == i else estimate.efforts[1, estimate.actuated[k]]
    size, gap = abs(command), abs(own - command)
    follows = abs(own - estimate.state[2, j] - command) < _MISMATCH * min(size, gap)
    if proven:
        clear = k == i and size > least and gap > 2.0 * error
    else:
        clear = size > 0.1 * least + estimate.coulomb[j]
    return float(size) if follows and clear and gap > 0.8 * abs(own) else 0.0
