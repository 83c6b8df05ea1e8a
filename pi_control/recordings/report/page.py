"""One self-contained HTML page on a recording, a model, or both."""

import base64
import importlib.resources
import itertools
from typing import Any

import jinja2
import numpy as np

from pi_control.control.controller import Controller
from pi_control.dynamics.model import LearnedModel
from pi_control.gp.posterior import Observation
from pi_control.learning.observations import score
from pi_control.recordings.evaluation.fitting import replay, unexplored
from pi_control.recordings.evaluation.forecasts import AHEAD_S, Forecasts, forecast, rms
from pi_control.recordings.readers.reading import progress_bar
from pi_control.recordings.readers.steps import Steps
from pi_control.recordings.recording import Recording
from pi_control.recordings.report import charts
from pi_control.recordings.report.animation import animate
from pi_control.recordings.report.learned import joint_lessons

_PARTS, _MIN_PART_S, _FORECASTS = 40, 0.25, 400
_OVERLAP_S = 0.35  # so that forecasts can start up to the end of a part


def build_report(
    title: str, controller: Controller, model_name: str, recording: Recording | None
) -> tuple[str, bytes]:
    """The page, and its GIF if it has one. A named model is frozen; any other learns as it goes."""
    robot, settings = controller.robot, controller.settings
    page: dict[str, Any] = {"title": title, "model": model_name, "settings": settings}
    joints: list[dict[str, Any]] = [{"name": name} for name in robot.joints]
    if recording:
        controller.tune(learning=not model_name)
        _describe_forecasts(page, joints, controller, recording)
        _describe_run(page, controller, recording)
        page["warnings"] = [] if model_name else unexplored(robot, recording.glances(robot)[1])
    saved = controller.snapshot()
    model, rows = LearnedModel(robot, settings, saved.state.prior), saved.state.memory.snapshot()
    model.install(saved.state.posterior, saved.state.weights)
    if not recording and len(rows.inputs):
        scores = [score(model.posterior, Observation(*r)) for r in zip(*rows, strict=True)]
        held = np.array([s.error**2 < 4.0 * s.variance for s in scores])
        page["held"], page["windows"] = held.mean(), len(held)
        for joint, share in zip(joints, held.mean(axis=0), strict=True):
            joint["held"] = share
    _describe_model(page, joints, model, rows)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = importlib.resources.files("pi_control.recordings.report") / "page.html"
    html = environment.from_string(template.read_text("utf-8")).render(page, joints=joints)
    return html, page.get("animation", b"")


def _describe_forecasts(
    page: dict[str, Any], joints: list[dict[str, Any]], controller: Controller, recording: Recording
) -> None:
    """Each part is predicted before it is replayed, so every forecast is of unseen motion."""
    elapsed, bare = recording.elapsed(), Controller(controller.settings)
    count = int(np.clip(elapsed[-1] / _MIN_PART_S, 1, _PARTS))
    # Shorter parts first, where the model learns fastest.
    shares = np.linspace(0.0, 1.0, count + 1)
    edges_s = np.maximum(shares**2 * elapsed[-1], shares * min(elapsed[-1], count * _MIN_PART_S))
    edges = [*np.searchsorted(elapsed, edges_s[:-1]), len(recording)]
    times, parts = [], []
    with progress_bar("Replaying") as show:
        for begin, end in itertools.pairwise(np.unique(edges)):
            beyond = int(np.searchsorted(elapsed, elapsed[end - 1] + _OVERLAP_S))
            part = forecast(controller, bare, recording.part(begin, beyond), _FORECASTS // count)
            if len(part.errors):
                times.append(elapsed[begin])
                parts.append(part)
            replay(controller, recording.part(begin, end))
            show(end / len(recording))
    page["rejected"] = (recording.rejected + controller.status.unused).most_common()
    page["delay_ms"], page["ahead_s"] = 1e3 * controller.status.delay_s, AHEAD_S
    if parts:
        page["curve"] = charts.learning_curve(times, parts)
        judged = Forecasts.join(parts[0 if page["model"] else len(parts) // 2 :], len(joints))
        page["judged_from_s"] = times[0 if page["model"] else len(parts) // 2]
        page["forecasts"], page["held"] = len(judged.errors), judged.held.mean()
        page["error"], page["urdf_error"] = rms(judged.errors), rms(judged.urdf_errors)
        for j, joint in enumerate(joints):
            errors = rms(judged.errors[:, j]), rms(judged.urdf_errors[:, j])
            joint.update(error=errors[0], urdf_error=errors[1], held=judged.held[:, j].mean())


def _describe_run(page: dict[str, Any], controller: Controller, recording: Recording) -> None:
    steps, period_ms = Steps(recording, controller.joints), 1e3 / controller.settings.rate
    page.update(recording=recording, seconds=recording.elapsed()[-1], fault=steps.fault)
    page["motion"] = charts.motion(controller.robot, recording, steps)
    page["animation"] = animate(controller, recording, steps)
    if len(times_ms := steps.step_times_ms):
        page["step_times"] = charts.step_times(times_ms, period_ms)
        page["step_ms"], page["step_p99_ms"] = np.percentile(times_ms, [50, 99])
        page.update(period_ms=period_ms, steps=len(times_ms), late=(times_ms > period_ms).sum())


def _describe_model(
    page: dict[str, Any], joints: list[dict[str, Any]], model: LearnedModel, rows: Observation
) -> None:
    names, lessons = model.robot.joints, joint_lessons(model, rows)
    for j, (joint, lesson) in enumerate(zip(joints, lessons, strict=True)):
        unit, effort_unit = charts.units(model.robot, j)
        # Without an inertia, the model's equation is one of accelerations.
        effort_unit = effort_unit if model.prior.basis.knows_inertia else f"{unit}/s²"
        joint.update(unit=unit, effort_unit=effort_unit, lesson=lesson)
    labels = [(f"velocity ({j['unit']}/s)", j["effort_unit"]) for j in joints]
    page["friction"] = charts.curves(names, [lesson.friction for lesson in lessons], labels)
    labels = [(f"position ({j['unit']})", j["effort_unit"]) for j in joints]
    visited = [lesson.visited for lesson in lessons]
    page["residual"] = charts.curves(names, [x.residual for x in lessons], labels, visited)
