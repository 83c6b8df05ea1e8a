"""Deciding what the model learns from each window, and when it is refitted."""

import dataclasses
import logging
import math
from collections import deque
from concurrent.futures import Executor

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.priors import Prior
from pi_control.gp.posterior import Observation, update
from pi_control.learning.changes import ALARM, ChangeDetector, is_payload
from pi_control.learning.observations import Score, observe, score, temper
from pi_control.learning.refit import Candidate, Scored
from pi_control.learning.state import LearnerState, prior_state, reset_covariance
from pi_control.learning.validity import Validity
from pi_control.learning.verification import Verification
from pi_control.learning.windows import WINDOWS_PER_S, Window
from pi_control.numerics.compiled import Array, kernel

_LOG = logging.getLogger("pi_control")
_FIRST_REFIT = 12  # windows; then after each further 40% of data
_HELD_OUT = 10  # the newest windows, on which a refit must prove itself
_CATCHING_UP = 3  # windows a step after a refit elsewhere, so that no step takes long
_MAX_FRESH = 2000  # a refit that takes more windows than this is given up
_SLIDING = 0.1  # a joint that sticks for less of a window moves
_EARLIER_MODELS = 3
_SWITCH_BACK = 30.0  # log odds


class Learner:
    def __init__(self, model: LearnedModel, executor: Executor | None, refit_period_s: float):
        """With an `executor`, refits run there and never block."""
        self._model, self._executor = model, executor
        self._rows_at_once = _CATCHING_UP if executor else _HELD_OUT
        self._refit_period = max(round(refit_period_s * WINDOWS_PER_S), 1)
        self.detector, self.validity = ChangeDetector(), Validity(model.prior, model.body)
        self.enabled, self.payload_seen = True, False  # the second, by the disturbance observer
        self.refits_installed = self.refits_rejected = self.changes = 0
        self.prediction_error = np.zeros(model.n)  # (n,) recent RMS, in the model's torque
        self.innovation = 0.0  # the last error, normalised by its standard deviation
        self.verification = Verification()
        self.forget(model.prior)

    @property
    def is_novice(self) -> bool:
        """Whether it has seen so little motion that nothing is lost by forgetting."""
        return self._state.memory.count < 2 * WINDOWS_PER_S

    def forget(self, prior: Prior) -> None:
        self.replace(prior_state(prior, self._model.max_points))

    def replace(self, state: LearnerState) -> None:
        """Go on from `state`, which becomes ours, as if no other had ever been learned."""
        self.verification.verified = state.copy() if state.verified else None
        self.verification.baseline = prior_state(state.prior, self._model.max_points)
        self.restore(state)
        self.detector.restart(settled=state.verified)

    def roll_back(self) -> None:
        """To the verified model: all that was learned since may have come from a fault."""
        if verified := self.verification.verified:
            self.restore(verified.copy())
            self.detector.restart(settled=True)
        elif self.is_novice:
            self.forget(self._model.prior)

    def proven(self) -> LearnerState:
        """A copy of all that is learned, unless something is under suspicion."""
        verified = self.verification.verified
        if verified and self.detector.alarmed:
            return verified.copy()
        return dataclasses.replace(self.snapshot(), verified=verified is not None)

    def snapshot(self) -> LearnerState:
        """A copy of all that is learned."""
        state = self._state.copy()
        for row, _, learned in self._fresh:
            if learned:
                state.memory.add(row)
        return state

    def restore(self, state: LearnerState) -> None:
        """Go on from `state`, which becomes ours."""
        self._state, self.verification.candidate = state, None
        if state.prior is not self._model.prior:
            self._model.adopt(state.prior)
            self.validity = Validity(state.prior, self._model.body)
        self._model.install(state.posterior, state.weights)
        self.error_variance = (0.1 * self._model.prior.torque_scale) ** 2  # (n,) of the torque
        self._excess_error = np.zeros(self._model.n)  # recent squared error, less the sensors'
        self._misfit = 1.0
        self._fresh: list[Scored] = []
        self._backlog: deque[Window] = deque()
        self._candidate: Candidate | None = None
        self._earlier: list[LearnerState] = []  # from before the last changes
        self._odds = [0.0] * _EARLIER_MODELS
        self._next_refit = state.windows_seen + _FIRST_REFIT
        self.detector.restart(settled=False)

    def move_to(self, q: Array) -> None:
        """Make the weights in use valid at q. Near a singular pose, a small move can undo that."""
        self.validity.move_to(q)
        if not self.validity.holds_here(self._state.weights):
            self._install()

    def add(self, window: Window) -> None:
        self.move_to(window.q)
        row, result, sensors = observe(self._model, self.validity, window)
        self.innovation = result.innovation
        tracked = self._excess_error, self.error_variance, self.prediction_error
        misfit = _track_error(result.error, result.variance, sensors, *tracked)
        self._misfit += 0.1 * (min(misfit, 10.0) - self._misfit)
        held = self.detector.hold(window, self.innovation, self.verification.verified is not None)
        if not self.enabled or self._switch_back(row, result):
            return
        if not held:
            self._verify(window, row)
            self._learn(row, result)
        elif (windows := self.detector.lasting_change(self.payload_seen)) is not None:
            self._take_change(windows)
        for _ in range(min(len(self._backlog), 2)):
            old = self._backlog.popleft()
            self.move_to(old.q)
            self._learn(*observe(self._model, self.validity, old)[:2])

    def refit(self) -> None:
        """Refit now, in this process."""
        self._begin_refit(None)
        self._judge(max_rows=len(self._fresh))

    def _verify(self, window: Window, row: Observation) -> None:
        if window.sticking.min() > _SLIDING:
            return
        if self.verification.candidate:
            self.verification.judge(row)
        else:
            self.verification.begin(self.snapshot())

    def _take_change(self, windows: list[Window]) -> None:
        """A surprise has lasted. Only a payload is a new robot; all else is the model's error."""
        rows = [observe(self._model, self.validity, window)[:2] for window in windows]
        if is_payload(self._model.prior, rows, self.payload_seen):
            before, after = self.snapshot(), self.snapshot()
            reset_covariance(after)
            earlier = [*self._earlier, before][-_EARLIER_MODELS:]
            self.restore(after)
            self._earlier, self.changes = earlier, self.changes + 1
        self._backlog = deque(windows)

    def _install(self) -> None:
        state = self._state
        state.weights = self.validity.nearest_valid(state.posterior, state.weights)
        self._model.install(state.posterior, state.weights)

    def _switch_back(self, row: Observation, result: Score) -> bool:
        """Take up a model from before a change, if it predicts clearly better again.

        So a long push leaves nothing behind, and a payload that is put down is known at once.
        """
        for k, earlier in enumerate(self._earlier):
            rival = score(earlier.posterior, row)
            advantage = (
                rival.log_density - result.log_density if rival.innovation < ALARM else -np.inf
            )
            self._odds[k] = max(self._odds[k] + advantage, 0.0)
            if self._odds[k] > _SWITCH_BACK:
                others = [*self._earlier[:k], *self._earlier[k + 1 :], self.snapshot()]
                self.restore(earlier)
                self._earlier = others
                if self.verification.verified:  # it too was frozen, and has predicted fresh motion
                    self.verification.verified = dataclasses.replace(earlier.copy(), verified=True)
                self.detector.restart(settled=True)
                return True
        return False

    def _learn(self, row: Observation, result: Score) -> None:
        state = self._state
        # Sitting still yields noise alone. Learning it for ever would drag the weights away.
        informative, log_density = temper(*result[:3], row.noise_variance)
        learned = informative or self._misfit > 2.0
        self._fresh.append(Scored(row, log_density, learned))
        if learned:
            update(state.posterior, row)
            self._install()
        state.windows_seen += 1
        if self._candidate is None:
            # A few at a time, since a slow refit leaves many.
            held_out = min(_HELD_OUT, state.windows_seen // 3)
            for _ in range(min(len(self._fresh) - held_out, self._rows_at_once)):
                old, _, was_learned = self._fresh.pop(0)
                if was_learned:
                    state.memory.add(old)
            # The next waits for all of them, or each would leave more than the last.
            if state.windows_seen >= self._next_refit and len(self._fresh) <= held_out:
                self._begin_refit(self._executor)
        self._judge(max_rows=self._rows_at_once)

    def _begin_refit(self, executor: Executor | None) -> None:
        model, state, seen = self._model, self._state, self._state.windows_seen
        self._next_refit = seen + min(max(int(0.4 * seen), _FIRST_REFIT), self._refit_period)
        if state.memory.count:
            job = state.guess, state.memory.snapshot(), model.prior.relevance
            self._candidate = Candidate(executor, *job, model.max_points)

    def _judge(self, max_rows: int) -> None:
        if self._candidate is None:
            return
        try:
            better = self._candidate.verdict(self._fresh, max_rows)
        except Exception as error:  # whatever befell the fit or its process, control goes on
            _LOG.warning("A refit failed, so the model stays as it is: %r", error)
            better = False
        if better is None and len(self._fresh) < _MAX_FRESH:
            return
        if better:
            self._state.posterior = self._candidate.result.result()
            self._install()
        self.refits_installed += bool(better)
        self.refits_rejected += not better
        self._candidate = None


@kernel
def _track_error(
    error: Array, variance: Array, sensors: Array, excess: Array, believed: Array, recent: Array
) -> float:
    """Update the last three, and return the mean squared error in standard deviations."""
    misfit = 0.0
    for j in range(len(error)):
        squared = error[j] ** 2
        misfit += squared / variance[j] / len(error)
        recent[j] = math.sqrt(0.9 * recent[j] ** 2 + 0.1 * squared)
        excess[j] += 0.3 * (squared - sensors[j, j] - excess[j])
        believed[j] = max(excess[j], variance[j] - sensors[j, j])
    return misfit
