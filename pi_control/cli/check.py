"""`pi-control check`: listen to a rig, command nothing, and say what would go wrong."""

import argparse
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from pi_control.cli.options import overrides
from pi_control.errors import InputError
from pi_control.estimation.bring_up import Finding
from pi_control.robot.robot import load_robot
from pi_control.ros.nodes.listener import Listener
from pi_control.ros.process import ros_started
from pi_control.settings.files import read_config
from pi_control.settings.node import NodeSettings
from pi_control.settings.parsing import parse_settings

_TIMED_STEPS, _MAX_TIMING_S = 100, 3.0
_MAX_SECONDS = 600.0


def check(arguments: argparse.Namespace) -> int:
    if not 1.0 <= arguments.seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds must be from 1 to {_MAX_SECONDS:g}.")
    parameters = {**read_config(arguments.rig), **overrides(arguments)}
    settings = parse_settings(parameters)
    robot = load_robot(settings)
    print(f"Listening for {arguments.seconds:g} s. Nothing is commanded.", flush=True)
    with ros_started(arguments.ros):
        listener = Listener(robot, settings, parameters.get("use_sim_time") is True)
        listener.listen(arguments.seconds)
        findings = [_show(finding) for finding in listener.findings()]
        listener.destroy_node()
    if listener.heard_state:
        findings.append(_show(_step_time(settings)))
    failures = sum(bool(finding.fix) for finding in findings)
    print(f"{failures} of {len(findings)} checks failed." if failures else "All checks passed.")
    return 1 if failures else 0


def _show(finding: Finding) -> Finding:
    fix = f"\n      Fix: {finding.fix}" if finding.fix else ""
    print(f"{'FAIL' if fix else 'PASS'}  {finding.subject}: {finding.seen}{fix}", flush=True)
    return finding


class _NoRefits(Executor):
    """The node refits in another process, so that is no part of its step."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return Future()


def _step_time(settings: NodeSettings) -> Finding:
    """Drive a simulated copy of the rig, on the node's compute budget."""
    from pi_control.control.controller import Controller
    from pi_control.control.warm_up import warm_up
    from pi_control.sim.episodes import build_plant
    from pi_control.sim.scenario import Scenario

    warm_up(settings)
    controller, period_s = Controller(settings, _NoRefits()), 1.0 / settings.rate
    plant = build_plant(settings, controller.robot, Scenario(), settings.seed)
    for q in () if settings.goal else controller.robot.sample_positions(10)[::-1]:
        with contextlib.suppress(InputError):  # the first that it can hold stays
            controller.set_goal(q)
    times_s: list[float] = []
    began = t = 0.0

    def in_budget() -> bool:
        return time.perf_counter() - began < settings.compute_budget * period_s

    while len(times_s) < _TIMED_STEPS and sum(times_s) < _MAX_TIMING_S:
        state, began = plant.measure(), time.perf_counter()
        effort = controller.step(t := t + period_s, *state, in_budget=in_budget)
        step_s = time.perf_counter() - began
        if not controller.diagnostics()["probing"]:
            times_s.append(step_s)
        plant.advance(effort, period_s)
    median, slow = 1e3 * np.percentile(times_s, [50, 95])
    seen = f"{median:.1f} ms median and {slow:.1f} ms p95, of a period of {1e3 * period_s:.3g} ms"
    fix = "Lower `rate`, `horizon` or `max_points`, or free a core."
    return Finding("step time", seen, fix * bool(slow > 1e3 * period_s))
