"""The lifecycle node `pi_controller`."""

import gc
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_msgs.msg import Bool

from pi_control.control.controller import Controller, resumed_controller
from pi_control.control.warm_up import warm_up
from pi_control.errors import InputError, describe_fault
from pi_control.estimation.bring_up import judge_limits
from pi_control.estimation.samples import Sample
from pi_control.learning.files import check_writable
from pi_control.learning.refit_process import RefitProcess
from pi_control.recordings.journal import Journal
from pi_control.resources import resolve
from pi_control.ros.io.fault_bags import MEMORY_S, save_fault_bag
from pi_control.ros.io.goal_input import GoalInput
from pi_control.ros.io.handover import BEAT_PERIOD_S, WatchdogLink
from pi_control.ros.io.live_view import LiveView
from pi_control.ros.io.messages import Inbox, now_s, steady_timer
from pi_control.ros.io.model_services import ModelServices
from pi_control.ros.io.outputs import create_output
from pi_control.ros.io.parameters import NODE_OPTIONS, NodeParameters, read_settings
from pi_control.ros.io.rivals import Rivals
from pi_control.ros.io.state_input import StateInput
from pi_control.ros.io.telemetry import Deadlines, Telemetry
from pi_control.ros.nodes.drive import Drive
from pi_control.ros.nodes.shadow import Shadow
from pi_control.settings.node import NODE_NAME
from pi_control.settings.parsing import tuned

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
_READY_WAIT_S = 0.8  # that `activate` waits for state; a service call from rqt allows 1 s
_REPORT_PERIOD_S = 0.2
_POLL_S = 0.001
_SPIN_PERIODS_S = 0.012, 0.025  # the least between other callbacks, and the most


class _Configuration:
    """All that `configure` makes and `cleanup` undoes."""

    def __init__(self, node: "ControllerNode", refits: RefitProcess, state: StateInput) -> None:
        self.settings = settings = read_settings(node)
        self.controller = controller = resumed_controller(settings, refits)
        if settings.model_path:
            check_writable(resolve(settings.model_path))
        warm_up(settings)
        self.shadow = Shadow(node, controller, settings, state) if settings.shadow else None
        self.output = None if self.shadow else create_output(node, controller.robot, settings)
        self.view = LiveView(node, controller, self.shadow.learning.bare if self.shadow else None)
        self.journal = Journal(controller, MEMORY_S)
        self.goals = GoalInput(node, controller, state)
        self.services = ModelServices(node, controller, lambda: self.settings.model_path)
        self.deadlines = Deadlines(1.0 / settings.rate)
        state.listen(settings.joints, settings.state_timeout)


class ControllerNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__(NODE_NAME, **NODE_OPTIONS)
        self._setup: _Configuration | None = None
        self._drive: Drive | None = None  # outlives the activation while it holds an arm
        self._retired_output: Any = None
        self._bag_writers: list[threading.Thread] = []
        self._active = self._estop = False
        self._fault = self._waiting = ""
        self._timer: Any = None
        self._refits: RefitProcess | None = None
        self._settings = NodeParameters(self, self._tune)
        self._settings.in_use = lambda: self._setup.settings if self._setup else None
        self._state, self._link = StateInput(self), WatchdogLink(self)
        self._telemetry = Telemetry(self)
        self._state.on_sample = self._take
        self._estop_inboxes = [
            Inbox(self, Bool, "~/estop", 16, self._take_estop, latched) for latched in (True, False)
        ]
        self._rivals = Rivals(self)
        self._spun_at = 0.0
        steady_timer(self, _REPORT_PERIOD_S, self._report)
        steady_timer(self, _REPORT_PERIOD_S, self._yield_to_an_elder)
        self._starter = steady_timer(self, 0.05, self._autostart)
        self._configure_tried = False

    @property
    def _controller(self) -> Controller:
        assert self._setup is not None
        return self._setup.controller

    @property
    def _loop(self) -> Drive | Shadow | None:
        """What takes the samples and the ticks."""
        shadow = self._setup.shadow if self._setup and self._active else None
        return shadow or self._drive

    def _tune(self, changes: dict[str, Any]) -> None:
        assert self._setup is not None
        self._controller.tune(**changes)
        self._setup.settings = tuned(self._setup.settings, changes)
        if self._loop:
            self._loop.settings = self._setup.settings

    def on_configure(self, state: Any) -> Any:
        self._configure_tried, self._refits = True, self._refits or RefitProcess()
        try:
            self._setup = _Configuration(self, self._refits, self._state)
        except Exception as error:  # rclpy would swallow it
            self._fault = str(error) if isinstance(error, InputError) else traceback.format_exc()
            self.get_logger().error(f"Cannot configure. {self._fault}")
            return FAILURE
        self._fault = ""
        force_n = self._controller.max_contact_force
        self._settings.declare(self._controller.joints, max_contact_force=force_n)
        # The first log call walks every module, which must not happen during a stop.
        self.get_logger().info(f"Configured for {list(self._controller.joints)}.")
        gc.unfreeze()  # the last configuration is garbage by now
        gc.collect()
        gc.freeze()  # full collections would walk all of Numba's objects, for tens of ms
        return SUCCESS

    def on_activate(self, state: Any) -> Any:
        assert self._setup is not None
        deadline = time.monotonic() + _READY_WAIT_S
        while (problem := self._obstacle()) and time.monotonic() < deadline:
            self._sleep_a_period()
        if problem:
            self.get_logger().error(f"Cannot activate. {problem}")
            return FAILURE
        self._controller.checkpoint()
        if self._setup.shadow:
            self._drive = None
            self._setup.shadow.start(self._setup.settings)
        else:
            self._take_command(self._setup)
        self._close_retired_output()
        self._rivals.listen(False)
        self._active, self._fault, self._waiting = True, "", ""
        self._starter.cancel()
        self._setup.deadlines.pause()
        self._replace_timer(self.create_timer(1.0 / self._controller.settings.rate, self._tick))
        return SUCCESS

    def _take_command(self, setup: _Configuration) -> None:
        assert setup.output is not None
        controller, held = setup.controller, self._drive
        effort = held.effort if held and held.commanding else None
        if not self._link.alive():
            self.get_logger().warning(
                "No watchdog runs: if this process dies, its last effort stays."
            )
        elif self._link.taken_epoch and effort is None:
            effort = self._link.effort
        if effort is not None and len(effort) != len(controller.actuated_joints):
            effort = None
        self._drive = Drive(
            controller, setup.settings, self._state, setup.output, self._link, setup.journal, effort
        )

    def on_deactivate(self, state: Any) -> Any:
        was_active, self._active = self._active, False
        if was_active and self._setup:
            drive = self._drive
            if self._setup.shadow:
                self._setup.shadow.stop()
            elif drive:
                drive.stop()
            self._replace_timer(
                steady_timer(self, drive.stop_period_s, drive.keep)
                if drive and not drive.finished
                else None
            )
            self._setup.services.save()
            self._rivals.listen(True)
        return SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.on_deactivate(state)
        self._starter.cancel()
        setup, self._setup = self._setup, None
        holding = self._drive is not None and self._drive.commanding and not self._drive.hand_over()
        if not holding:
            self._drive = None
            self._replace_timer(None)
        if setup:
            self._settings.drop_derived()
            setup.goals.close()
            setup.services.close()
            setup.view.close()
            if setup.shadow:
                setup.shadow.close()
            elif holding and self._retired_output is None:
                self._retired_output = setup.output
            elif setup.output:
                setup.output.close()
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def poll(self, executor: Any) -> None:
        """While active, samples and ticks bypass the executor, which costs more than feedback."""
        loop = self._loop
        if not (self._active and loop):
            executor.spin_once(timeout_sec=BEAT_PERIOD_S)
        elif self._timer.is_ready():
            with self._timer.handle:
                self._timer.handle.call_timer()
            self._tick()
            hurried = self._active and 1e-9 * self._timer.time_until_next_call() < _POLL_S
            if time.monotonic() > self._spun_at + _SPIN_PERIODS_S[hurried]:  # now is the most slack
                self._spin(executor)
        elif time.monotonic() > self._spun_at + _SPIN_PERIODS_S[1]:
            self._spin(executor)
        else:
            time.sleep(min(max(1e-9 * self._timer.time_until_next_call(), 0.0), _POLL_S))
            self._guarded(loop.feed_back)
            self._estop_inboxes[-1].drain()
        if self._drive:
            self._drive.beat()

    def _spin(self, executor: Any) -> None:
        """One other callback. Samples are taken first, or they would be that one."""
        self._spun_at = time.monotonic()
        self._guarded(self._state.drain)
        self._rivals.drain()
        executor.spin_once(timeout_sec=0.0)

    def finish(self) -> None:
        """The process is about to end."""
        self.on_cleanup(None)
        if self._drive:
            self._drive.let_go()
        self._close_retired_output()
        if self._refits:
            self._refits.shutdown()
        for writer in self._bag_writers:
            writer.join()

    def _obstacle(self) -> str:
        """Why the controller may not take the rig now."""
        self._state.drain()
        for inbox in self._estop_inboxes:
            inbox.drain()
        setup = self._setup
        assert setup is not None
        robot, sample = self._controller.robot, self._state.assembler.last
        if self._estop:
            return "The e-stop is pressed."
        if problem := self._state.problem():
            return problem
        if setup.shadow:
            holding = self._drive is not None and self._drive.commanding
            return "This node still holds the arm. Start a watchdog, then clean up." * holding
        assert sample is not None
        if (limits := judge_limits(robot, sample)).fix:
            return f"{limits.seen}. {limits.fix}"
        if setup.settings.require_watchdog and not self._link.alive():
            return (
                "No watchdog is ready, and `require_watchdog` is set. Start one, or read its log."
            )
        assert setup.output is not None
        if not setup.output.has_listener:
            return "Nothing takes the commands. Start the rig's controller, or check the remapping."
        return self._rivals.problem(setup.output.topic, self._drive.epoch if self._drive else 0.0)

    def _sleep_a_period(self) -> None:
        time.sleep(BEAT_PERIOD_S)
        if self._drive:
            self._drive.keep()

    def _autostart(self) -> None:
        if self.get_parameter("autostart").value is not True:
            return
        if not self._configure_tried:
            self.trigger_configure()
        elif self._setup:
            self._waiting = self._obstacle()
            if self._waiting:
                self.get_logger().info(f"Waiting. {self._waiting}", throttle_duration_sec=5.0)
            else:
                self.trigger_activate()

    def _tick(self) -> None:
        setup, loop = self._setup, self._loop
        assert setup is not None and loop is not None
        began, slack_s = time.perf_counter(), 1e-9 * self._timer.time_until_next_call()
        now = now_s(self)
        if self._guarded(loop.step):
            step_time_s = time.perf_counter() - began
            setup.deadlines.count(now + slack_s, slack_s, step_time_s)
            setup.journal.step(self._state.assembler.sensor_time(now), step_time_s)
            setup.view.plot(loop.effort, step_time_s)

    def _take(self, sample: Sample) -> None:
        if loop := self._loop:
            loop.take(sample)

    def _guarded(self, action: Callable[[], None]) -> bool:
        """Whatever goes wrong in the loop stops the rig, and latches until the next activation."""
        try:
            action()
        except Exception as error:
            self._stop_for(describe_fault(error))
        return self._active

    def _take_estop(self, message: Any, _: Any) -> None:
        self._estop = message.data
        if self._estop:
            self._starter.cancel()  # letting go of the e-stop must never start motion
            if self._active:
                self._stop_for("The e-stop was pressed.")

    def _yield_to_an_elder(self) -> None:
        drive, output = self._drive, self._setup.output if self._setup else None
        if not (self._active and drive and output):
            return
        if fault := self._rivals.elder(output.topic, drive.epoch):
            drive.withdraw()
            self._stop_for(fault)

    def _stop_for(self, fault: str) -> None:
        self._fault = fault
        if self._drive:
            self._controller.stop(fault)
        self.get_logger().error(f"Stopping the rig. {fault} Activate the node again to go on.")
        self.trigger_deactivate()
        self._report()
        setup = self._setup
        if setup and not setup.shadow and (folder := setup.settings.fault_folder):
            pages = setup.journal.pages(fault)
            if pages.entries:
                self._bag_writers.append(save_fault_bag(folder, pages, self.get_logger()))

    def _report(self) -> None:
        setup, warning = self._setup, self._waiting
        values: dict[str, float] = {}
        if setup:
            values = setup.deadlines.diagnostics() | setup.controller.diagnostics()
            values.update({f"rejected: {k}": v for k, v in self._state.assembler.rejected.items()})
            warning = warning or setup.goals.last_refusal
            if setup.shadow:
                bare = setup.shadow.learning.bare.diagnostics()
                values["urdf_prediction_error"] = bare["prediction_error"]
                values["shadow_faults"] = setup.shadow.learning.faults
                warning = warning or setup.shadow.problem()
            if self._active:
                self._telemetry.publish_plan(setup.controller)
                setup.view.mark()
        state = "active" if self._active else "inactive" if setup else "unconfigured"
        self._telemetry.publish_status(state, self._fault, warning, values)

    def _replace_timer(self, timer: Any) -> None:
        if self._timer is not None:
            self.destroy_timer(self._timer)
        self._timer = timer

    def _close_retired_output(self) -> None:
        if self._retired_output is not None:
            self._retired_output.close()
            self._retired_output = None
