"""One activation of the controller, from its first command to the end of its stop, as messages."""

import time

import numpy as np

from pi_control.control.controller import Controller
from pi_control.errors import FaultError
from pi_control.estimation.samples import Sample, mean_effort
from pi_control.numerics.compiled import Array
from pi_control.recordings.journal import Journal
from pi_control.ros.io.handover import BEAT_PERIOD_S, Heartbeat, Mode, WatchdogLink
from pi_control.ros.io.outputs import EffortOutput, stop_period_s
from pi_control.ros.io.state_input import StateInput
from pi_control.safety.stop import MAX_BRAKING_S
from pi_control.settings.node import NodeSettings

_HANDOVER_S = 0.15  # that we wait for the watchdog to confirm


class Drive:
    def __init__(
        self,
        controller: Controller,
        settings: NodeSettings,
        state: StateInput,
        output: EffortOutput,
        link: WatchdogLink,
        journal: Journal,
        effort: Array | None,
    ) -> None:
        """`effort` is the one in force, if we know it."""
        self._controller, self.settings, self._state = controller, settings, state
        self._output, self._link, self._journal = output, link, journal
        self._rate_limited = bool(np.isfinite(controller.robot.max_effort_rate).any())
        self._watched = link.alive()
        self._stopping, self.stop_period_s = False, stop_period_s(output, settings)
        self._added_effort: Array | None = None
        self._deadline = self._sent_at = 0.0
        assert state.assembler.last is not None
        self._answered = self._sample = sample = state.assembler.last
        controller.reset(effort)
        controller.sense(sample.t, sample.q, sample.v)
        self._rest = np.zeros(len(sample.q))
        self.effort = controller.effort_in_force  # then the last one that we sent
        self._beat = Heartbeat(time.time(), Mode.COMMANDING, controller.handover())
        link.beat(self._beat)

    @property
    def commanding(self) -> bool:
        return self._beat.mode == Mode.COMMANDING

    @property
    def finished(self) -> bool:
        return self._beat.mode == Mode.IDLE

    @property
    def epoch(self) -> float:
        return self._beat.epoch

    def take(self, sample: Sample) -> None:
        controller = self._controller
        # After a hang, the queued samples are of a rig that the watchdog drove.
        if not self._in_command() or len(sample.q) != len(self._rest):
            return
        added = self._output.added_effort(sample)
        self._journal.sample(*sample)
        if added is not None:
            self._journal.command(sample.t, self.effort + added)
        applied = None
        if self.settings.use_measured_effort:
            applied, added = mean_effort(self._sample, sample, controller.robot.actuated), None
        before, self._added_effort = self._added_effort, added
        mean = added if before is None or added is None else 0.5 * (before + added)
        if controller.sense(sample.t, sample.q, sample.v, applied, mean):
            self._sample = sample

    def step(self) -> None:
        """Plan and command. Raises FaultError."""
        controller, clock = self._controller, self._state.sensor_time
        self._deadline = time.monotonic() + self.settings.compute_budget / self.settings.rate
        self._state.drain()
        self._check()
        controller.step(clock(), None, None, clock=clock, in_budget=self._in_budget)
        self._send()
        self._raise_fault()

    def feed_back(self) -> None:
        """Between plans: correct the command for a fresh sample, if one is due."""
        settings = self.settings
        self._state.drain()
        due = time.monotonic() - self._sent_at > 0.8 / settings.feedback_rate
        fits = settings.feedback_rate >= 2 * settings.rate and self._output.takes_feedback
        if due and fits and self._sample is not self._answered:
            self._check()
            if self._controller.feedback(self._state.sensor_time()) is not None:
                self._send()
        self._raise_fault()

    def _raise_fault(self) -> None:
        if self._controller.fault:
            raise FaultError(f"{self._controller.fault} {self._state.problem()}".strip())

    def stop(self) -> None:
        """Bring the rig to rest, which takes up to a second. An arm is then held by `keep`."""
        self._begin_stop()
        period_s, due = self.stop_period_s, time.monotonic()
        patient_until = due + 2.0 * MAX_BRAKING_S  # an arm that something shakes never rests
        while self.commanding and due < patient_until:
            if time.monotonic() >= due:
                due = max(due + period_s, time.monotonic())
                self.keep()
            if self._controller.stopped:
                break
            self.beat()
            time.sleep(max(min(due - time.monotonic(), BEAT_PERIOD_S), 0.0))
        self._output.flush()

    def keep(self) -> None:
        """One period of the stop. It runs on steady time, since the rig's clock may be lost."""
        if self._beat.mode == Mode.HANDING_OVER and not self._link.alive():
            self._take_back()
        if not (self._stopping and self.commanding):
            return
        self._state.drain()
        self._controller.step(self._state.stop_time(), None, None)
        self._send()
        if self.commanding and self._controller.stopped and not self._controller.holds:
            self.withdraw()

    def withdraw(self) -> None:
        """The rig needs no more commands of ours."""
        self._beat = self._beat._replace(mode=Mode.IDLE)
        self._link.beat(self._beat)

    def let_go(self) -> None:
        """The last command to an arm that nobody takes over."""
        time.sleep(self.stop_period_s)
        self._controller.let_go(self._state.stop_time())
        self._send()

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
        if (sample := self._state.assembler.last) and not self._state.stale_joints():
            self._controller.sense(sample.t, sample.q, sample.v)
        self._begin_stop()
        self._beat = self._beat._replace(epoch=time.time(), mode=Mode.COMMANDING)

    def _begin_stop(self) -> None:
        self._controller.stop()
        self._stopping = True

    def _in_command(self) -> bool:
        """After a hang the watchdog may be commanding, though its word may not have come yet."""
        late = self._link.silent_s > self.settings.watchdog_timeout
        taken = self._link.taken_epoch == self._beat.epoch
        if self.commanding and (taken or (late and self._watched)):
            self._beat = self._beat._replace(mode=Mode.HANDING_OVER)
            self.hand_over()
        return self.commanding

    def _check(self) -> None:
        alive = self._link.alive()
        if not self._in_command():
            raise FaultError("The controller stalled, and the watchdog has taken over.")
        if self._watched and not alive:
            raise FaultError("The watchdog has died. Start it again.")
        self._watched = alive

    def _in_budget(self) -> bool:
        """The planner asks between its passes, so feedback and the heartbeat go on meanwhile."""
        self.feed_back()
        self.beat()
        return time.monotonic() < self._deadline

    def _send(self) -> None:
        """The controller's last command, and what the watchdog needs."""
        (effort, q, v, a), now = self._controller.command, self._state.sensor_time()
        if sent := self._in_command():
            self._output.send(effort, now, q, v, a)
        if not self._in_command():
            # If a hang came between the check and the send, the watchdog may be done by now, and
            # our late effort would stay in force. An arm's watchdog is never done.
            if sent and not self._controller.holds:
                self._output.send(np.zeros(len(effort)), now, q, self._rest, self._rest)
            return
        self._sent_at, self._answered = time.monotonic(), self._sample
        if self._output.takes_feedback:  # or else the rig adds to it, and `take` notes the sum
            self._journal.command(now, effort)
        self.effort = effort
        self._beat = self._beat._replace(supervisor=self._controller.handover())
        # Under a rate limit the watchdog must know each effort, to go on from it.
        if self._rate_limited or self._link.silent_s > 0.75 * BEAT_PERIOD_S:
            self._link.beat(self._beat)
