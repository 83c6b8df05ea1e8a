"""One activation of the controller: from its first command to the end of its stop."""

import time

import numpy as np

from pi_control.control.controller import Controller
from pi_control.control.samples import Sample, mean_effort
from pi_control.control.stop import MAX_BRAKING_S, Stop
from pi_control.numerics.compiled import Array
from pi_control.recordings.journal import Journal
from pi_control.ros.handover import BEAT_PERIOD_S, Heartbeat, Mode, WatchdogLink
from pi_control.ros.outputs import EffortOutput
from pi_control.ros.state_input import StateInput

_HANDOVER_S = 0.15  # that we wait for the watchdog to confirm


class FaultError(Exception):
    """The controller must let go of the task."""


class Drive:
    def __init__(
        self,
        controller: Controller,
        state: StateInput,
        output: EffortOutput,
        link: WatchdogLink,
        journal: Journal,
        effort: Array | None,
    ) -> None:
        """`effort` is the one in force, if we know it."""
        self._controller, self._state = controller, state
        self._output, self._link, self._journal = output, link, journal
        self._rate_limited = bool(np.isfinite(controller.robot.max_effort_rate).any())
        self._watched = link.alive()
        self._stop: Stop | None = None
        self._added_effort: Array | None = None
        self._deadline = self._sent_at = 0.0
        assert state.assembler.last is not None
        self._answered = self._sample = sample = state.assembler.last
        controller.reset(effort)
        controller.sense(sample.t, sample.q, sample.v)
        self._rest = np.zeros(len(sample.q))
        holding, mass = self._local_model()
        effort = holding if effort is None else effort
        motion = np.append(sample.q, self._rest)
        self._beat = Heartbeat(time.time(), Mode.COMMANDING, motion, effort, holding, mass)
        link.beat(self._beat)

    @property
    def commanding(self) -> bool:
        return self._beat.mode == Mode.COMMANDING

    @property
    def finished(self) -> bool:
        return self._beat.mode == Mode.IDLE

    @property
    def effort(self) -> Array:
        """The last one that we sent."""
        return self._beat.effort

    def take(self, sample: Sample) -> None:
        controller = self._controller
        # After a hang, the queued samples are of a rig that the watchdog drove.
        if not self._in_command() or len(sample.q) != len(self._rest):
            return
        added = self._output.added_effort(sample)
        self._journal.sample(*sample)
        if added is not None:
            self._journal.command(sample.t, self.effort + added)
        if self._stop:
            self._stop.sense(sample.t, sample.q, sample.v)
        elif controller.sense(sample.t, sample.q, sample.v, self._applied_effort(sample, added)):
            self._sample = sample

    def step(self) -> None:
        """Plan and command. Raises FaultError."""
        controller, settings = self._controller, self._controller.settings
        self._deadline = time.monotonic() + settings.compute_budget / settings.rate
        self._state.drain()
        self._check()
        t, q, v, _ = self._answered = self._sample
        clock = self._state.sensor_time
        self._command(controller.step(t, q, v, clock=clock, in_budget=self._in_budget))
        if controller.fault:
            raise FaultError(controller.fault)
        holding, mass = self._local_model()
        self._beat = self._beat._replace(holding_effort=holding, mass_matrix=mass)

    def feed_back(self) -> None:
        """Between plans: correct the command for a fresh sample, if one is due."""
        settings = self._controller.settings
        self._state.drain()
        due = time.monotonic() - self._sent_at > 0.8 / settings.feedback_rate
        fits = settings.feedback_rate >= 2 * settings.rate and self._output.takes_feedback
        if due and fits and self._sample is not self._answered:
            self._check()
            effort = self._controller.feedback(self._state.sensor_time())
            if effort is not None:
                self._command(effort)

    def stop(self) -> None:
        """Bring the rig to rest, which takes up to a second. An arm is then held by `keep`."""
        if self._stop is None and self.commanding:
            age_s = self._state.sensor_time() - self._controller.tracker.time
            self._stop = self._controller.stop(min(max(age_s, 0.0), MAX_BRAKING_S), self.effort)
        period_s, due = 1.0 / self._controller.settings.rate, time.monotonic()
        while self.commanding and self._stop and not self._stop.finished:
            if time.monotonic() >= due:
                due = max(due + period_s, time.monotonic())
                self.keep()
            self.beat()
            time.sleep(max(min(due - time.monotonic(), BEAT_PERIOD_S), 0.0))
        self._output.flush()

    def keep(self) -> None:
        """One period of the stop."""
        if self._beat.mode == Mode.HANDING_OVER and not self._link.alive():
            self._take_back()
        stop = self._stop
        if stop is None or not self.commanding:
            return
        self._state.drain()
        effort = stop.step(time.monotonic())
        if self._in_command():
            self._output.send(effort, self._state.sensor_time(), stop.target, *[self._rest] * 2)
            self._sent(effort, np.concatenate([stop.q, stop.v]), stop.holding_effort)
            if stop.finished and not stop.holds:
                self._beat = self._beat._replace(mode=Mode.IDLE)
                self._link.beat(self._beat)

    def beat(self) -> None:
        """Call this often, from the thread that commands."""
        if self._link.silent_s > 0.75 * BEAT_PERIOD_S:
            self._in_command()
            if self._beat.mode != Mode.HANDING_OVER:
                self._link.beat(self._beat)

    def hand_over(self) -> bool:
        """Ask the watchdog to take the rig. Returns whether it did."""
        deadline = time.monotonic() + _HANDOVER_S
        while self._link.alive() or self._watched:
            if self._link.taken_epoch == self._beat.epoch or time.monotonic() > deadline:
                break
            self._link.beat(self._beat._replace(mode=Mode.HANDING_OVER))
            time.sleep(0.005)
        taken = self._link.taken_epoch == self._beat.epoch
        if taken:
            self._beat = self._beat._replace(mode=Mode.HANDING_OVER)
        return taken

    def _take_back(self) -> None:
        """The watchdog has died with the rig in its hands."""
        self._state.drain()
        taken, self._watched = self._link.taken_epoch == self._beat.epoch, False
        effort = self._link.effort if taken else self.effort
        self._controller.reset(effort)
        self._stop = self._controller.stop()
        if (sample := self._state.assembler.last) and not self._state.stale_joints():
            self._stop.sense(sample.t, sample.q, sample.v)
        self._beat = self._beat._replace(epoch=time.time(), mode=Mode.COMMANDING)

    def _in_command(self) -> bool:
        """After a hang the watchdog may be commanding, though its word may not have come yet."""
        late = self._link.silent_s > self._controller.settings.watchdog_timeout
        taken = self._link.taken_epoch == self._beat.epoch
        if self.commanding and (taken or (late and self._watched)):
            self._beat = self._beat._replace(mode=Mode.HANDING_OVER)
            self.hand_over()
        return self.commanding

    def _check(self) -> None:
        alive, settings = self._link.alive(), self._controller.settings
        if not self._in_command():
            raise FaultError("The controller stalled, and the watchdog has taken over.")
        if self._watched and not alive:
            raise FaultError("The watchdog has died. Start it again.")
        self._watched = alive
        age_s = self._state.sensor_time() - self._sample.t
        if age_s > settings.state_timeout:
            reason = self._state.problem() or "Its samples make jumps that the rig cannot."
            raise FaultError(f"The state is {age_s:.2f} s old. {reason}")

    def _in_budget(self) -> bool:
        """The planner asks between its passes, so feedback and the heartbeat go on meanwhile."""
        self.feed_back()
        self.beat()
        return time.monotonic() < self._deadline

    def _applied_effort(self, sample: Sample, added: Array | None) -> Array | None:
        """The mean effort since the last sample, where that is not simply what we sent."""
        controller = self._controller
        if controller.settings.use_measured_effort:
            return mean_effort(self._sample, sample, controller.robot.actuated)
        before, self._added_effort = self._added_effort, added
        if added is None:
            return None
        mean = added if before is None else 0.5 * (before + added)
        return controller.tracker.in_force(self._sample.t, sample.t) + mean

    def _local_model(self) -> tuple[Array, Array]:
        """What the watchdog must know of the learned model: holding effort and mass matrix."""
        model, q = self._controller.model, self._sample.q
        holding = np.zeros(model.m) if model.supports_itself else model.holding_effort(q)
        return holding, model.mass_matrix(q)

    def _command(self, effort: Array) -> None:
        if not self._in_command():
            raise FaultError("The controller stalled, and the watchdog has taken over.")
        state, acceleration = self._controller.expected_motion
        n, q = len(acceleration), self._sample.q
        q = q + self._controller.robot.difference(state[:n], q)
        v = state[n : 2 * n]
        self._output.send(effort, self._state.sensor_time(), q, v, acceleration)
        self._sent(effort, np.concatenate([q, v]), self._beat.holding_effort)

    def _sent(self, effort: Array, state: Array, holding_effort: Array) -> None:
        if not self._in_command():
            # The hang came between the check and the send. The watchdog may be done by now, and
            # our late effort would then stay in force. An arm's watchdog is never done.
            if self._controller.model.supports_itself:
                q, now = self._sample.q, self._state.sensor_time()
                self._output.send(np.zeros(len(effort)), now, q, self._rest, self._rest)
            return
        self._sent_at, self._answered = time.monotonic(), self._sample
        if self._output.takes_feedback:  # or else the rig adds to it, and `take` notes the sum
            self._journal.command(self._state.sensor_time(), effort)
        self._beat = self._beat._replace(state=state, effort=effort, holding_effort=holding_effort)
        # Under a rate limit the watchdog must know each effort, to go on from it.
        if self._rate_limited or self._link.silent_s > 0.75 * BEAT_PERIOD_S:
            self._link.beat(self._beat)
