"""`pi-control demo`: the controller, the watchdog and a simulator, as real ROS 2 processes."""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path
from subprocess import Popen
from typing import Any

from pi_control.cli.options import overrides
from pi_control.cli.task import Task, load_task
from pi_control.errors import InputError
from pi_control.ros.isolation import child, private_network
from pi_control.ros.sim.demo_observer import DemoObserver
from pi_control.sim.episodes import HOLD_S, Referee, Trial

_START_TIMEOUT_S = 300.0  # the first start compiles
_POLL_S = 0.05


class _RunEndedError(Exception):
    pass


class _Demo:
    def __init__(self, task: Task, observer: DemoObserver, processes: dict[str, Popen[Any]]):
        self._task, self._observer, self._processes = task, observer, processes
        self.run = Trial()
        self._began = self._shown = self._heard = 0.0

    def wait_until_active(self) -> None:
        print("Starting. The first start compiles the kernels, which takes about a minute.")
        self._heard, observer = time.monotonic() + _START_TIMEOUT_S, self._observer
        while observer.status.get("state") != "active" or not observer.can_send_goals:
            self._poll()
            moving = [s.t for s in observer.samples if s.effort.any()]
            self._began = self._began or min(moving, default=0.0)
            while observer.samples and not 0.0 < self._began <= observer.samples[0].t:
                observer.samples.popleft()

    def reach(self, number: int, timeout_s: float, final_hold_s: float) -> float:
        """Pursue one goal. Returns the time at which its first hold ended."""
        task, observer, run = self._task, self._observer, self.run
        plant, goal, last = task.plant, task.goals[number], number == len(task.goals) - 1
        if number and number == plant.scenario.payload_from_goal and observer.pick_up():
            _say(f"Picking up {plant.scenario.payload_mass:g} kg; the controller is not told.")
        observer.send_goal(goal)
        referee = Referee(plant.frame, goal, plant.scenario.tolerance)
        deadline, held_at = (run.times[-1] if run.times else 0.0) + timeout_s, 0.0
        while referee.held_s < (max(final_hold_s, HOLD_S) if last else HOLD_S):
            while not observer.samples:
                self._poll()
            stamp, q, v, effort = observer.samples.popleft()
            self._began, self._heard = self._began or stamp, time.monotonic()
            t = stamp - self._began
            held_at = (held_at or t) if referee.watch(t, q) else 0.0
            run.add(t, q, v, effort[plant.robot.actuated], referee.distance_m)
            self._show(t, number, referee)
            if t > deadline and not referee.held_s:
                raise _RunEndedError(f"Goal {number + 1} was not held within {timeout_s:g} s.")
        _say(f"Goal {number + 1} held by {held_at:.1f} s, {1e3 * referee.distance_m:.1f} mm off.")
        return held_at

    def _poll(self) -> None:
        time.sleep(_POLL_S)
        self._observer.poll()
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise _RunEndedError(f"The {name} exited with code {process.returncode}.")
        if self._observer.fault:
            raise _RunEndedError(self._observer.fault)
        if time.monotonic() - self._heard > 10.0:
            raise _RunEndedError("The simulator or the controller does not answer.")

    def _show(self, t: float, number: int, referee: Referee) -> None:
        live, status = sys.stdout.isatty(), self._observer.status
        if t - self._shown >= (0.1 if live else 1.0):
            self._shown = t
            line = (
                f"{t:5.1f} s  goal {number + 1}/{len(self._task.goals)}  "
                f"off {1e3 * referee.distance_m:6.1f} mm  held {referee.held_s:3.1f} s  "
                f"model error {float(status['prediction_error']):5.1%}  points {status['points']}"
            )
            print(f"\r{line}\033[K" if live else line, end="" if live else "\n", flush=True)


def _say(text: str) -> None:
    print(f"\r{text}\033[K" if sys.stdout.isatty() else text, flush=True)


def _commands(arguments: argparse.Namespace, task: Task, folder: Path, namespace: str) -> Any:
    """Each process's name and command line, in the order of starting."""
    parameters = {"fault_folder": str(folder), **task.parameters}
    parameters |= {"autostart": True, "require_watchdog": True}
    parameters["use_sim_time"] = arguments.sim == "gazebo"
    config, program = folder / "config.yaml", [sys.executable, "-m", "pi_control"]
    config.write_text(json.dumps({"/**": {"ros__parameters": parameters}}, default=str))
    ros = ["--ros-args", "-r", f"__ns:={namespace}", "--log-level", "warn"]
    rig = [arguments.rig, "--plant", arguments.plant, "--sim", arguments.sim]
    rig += ["--gui"] * arguments.gui
    rig += [f"--set={name}={json.dumps(value)}" for name, value in overrides(arguments).items()]
    return {
        "simulator": [*program, "simulator", *rig, *ros],
        "watchdog": [*program, "watchdog", *ros, "--params-file", str(config)],
        "controller": [*program, "node", *ros, "--params-file", str(config)],
    }


def _peak_memory_mb(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) * 1024 / 1e6 if peak else 0.0


def demo(arguments: argparse.Namespace) -> int:
    task = load_task(arguments, demo=True)
    if not arguments.timeout > 0:
        raise InputError("--timeout must be a positive number of seconds.")
    os.environ.update(private_network())
    namespace = f"/demo_{os.getpid()}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    learning = "on" if task.settings.learning else "off"
    title = f"{arguments.rig}: prior {task.settings.prior}, learning {learning}"
    print(f"{title}. To look on: ROS_DOMAIN_ID={os.environ['ROS_DOMAIN_ID']}, in {namespace}.")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commands = _commands(arguments, task, folder, namespace)
        processes = {name: stack.enter_context(child(line)) for name, line in commands.items()}
        observer = stack.enter_context(contextlib.closing(DemoObserver(namespace)))
        watcher, failure = _Demo(task, observer, processes), ""
        try:
            watcher.wait_until_active()
            held_at = [
                watcher.reach(k, arguments.timeout, arguments.hold) for k in range(len(task.goals))
            ][-1]
        except _RunEndedError as error:
            failure = str(error)
        running = processes["controller"].poll() is None
        memory_mb = _peak_memory_mb(processes["controller"].pid) if running else 0.0
    status = observer.status
    _say(f"Failed. {failure}" if failure else f"Done after {held_at:.1f} s of motion.")
    if watcher.run.times:
        from pi_control.recordings.report.picture import draw_run

        print(
            f"  step time         {float(status['step_time_ms']):.1f} ms median, "
            f"{float(status['step_time_p99_ms']):.1f} ms p99\n"
            f"  missed deadlines  {status['missed_deadlines']} of {status['steps']}\n"
            f"  refits            {status['refits_installed']} installed, "
            f"{status['refits_rejected']} rejected\n"
            f"  controller memory {memory_mb:.0f} MB at most"
        )
        path, plant = Path(arguments.picture or f"{Path(arguments.rig).stem}_demo.png"), task.plant
        draw_run(path, title, plant.robot, plant.frame, watcher.run, plant.scenario.tolerance)
        print(f"  picture           {path}")
    return 1 if failure else 0
