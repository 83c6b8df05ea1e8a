"""Judging a few seconds of a rig's state, before any torque."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pi_control.estimation.samples import Sample
from pi_control.numerics.compiled import Array
from pi_control.robot.robot import Robot
from pi_control.settings.node import NodeSettings

_SPAN_S = 0.1  # over which position is differenced
_MIN_SPEED = 0.03  # rad/s or m/s: slower motion says nothing of sign or scale
_MAX_OFFSET, _MAX_SCALE_ERROR = 0.02, 0.15
_MAX_CLOCK_ERROR = 0.05


class Finding(NamedTuple):
    subject: str
    seen: str
    fix: str = ""  # empty: it passes


def judge_samples(
    robot: Robot, settings: NodeSettings, samples: Sequence[Sample], arrivals: Array, stamped: bool
) -> Iterator[Finding]:
    """`arrivals` (N,) are on our clock. It needs a few samples at least."""
    times, q, v, efforts = (np.array(column) for column in zip(*samples, strict=True))
    fresh = np.diff(times, prepend=-np.inf) != 0.0
    yield from _timing(settings, arrivals[fresh] if fresh.sum() > 2 else arrivals)
    yield (stamps := _stamps(times, arrivals, stamped))
    clock = arrivals if stamps.fix else times
    for j, name in enumerate(robot.joints):
        q_j = np.unwrap(q[:, j]) if robot.wraps[j] else q[:, j]
        yield Finding(f"velocity of {name}", *_velocity(clock - clock[0], q_j, v[:, j]))
    yield judge_limits(robot, samples[-1])
    if settings.use_measured_effort:
        measured = efforts[:, robot.actuated]
        if np.isfinite(measured).all() and measured.any():
            yield Finding("effort", "reported for each motor")
        else:
            yield Finding("effort", "missing, or always zero", "Unset `use_measured_effort`.")


def judge_limits(robot: Robot, sample: Sample) -> Finding:
    outside = np.maximum(robot.min_position - sample.q, sample.q - robot.max_position) > 0.01
    for j in np.flatnonzero(outside | (np.abs(sample.v) > robot.max_velocity)):
        state = f"'{robot.joints[j]}' is at {sample.q[j]:.3g} with speed {sample.v[j]:.3g}"
        return Finding(
            "limits", f"{state}, outside its limits", "Move it back, or correct the limits."
        )
    return Finding("limits", "the rig is within them")


def _timing(settings: NodeSettings, arrivals: Array) -> Iterator[Finding]:
    gaps_ms = 1e3 * np.diff(arrivals)
    rate = 1e3 / max(gaps_ms.mean(), 1e-6)
    fix = "Publish joint_states faster, or lower `rate`." * bool(rate < 0.9 * settings.rate)
    yield Finding("rate", f"{rate:.0f} Hz, for control at {settings.rate:g} Hz", fix)
    timeout_ms = 1e3 * settings.state_timeout
    seen = f"σ {gaps_ms.std():.1f} ms; longest gap {gaps_ms.max():.0f} ms of {timeout_ms:g} allowed"
    fix = "Use a wired link and give the driver real-time priority, or raise `state_timeout`."
    yield Finding("jitter", seen, fix * bool(gaps_ms.max() > timeout_ms))


def _stamps(times: Array, arrivals: Array, stamped: bool) -> Finding:
    steps = np.diff(times)
    if not stamped:
        return Finding("stamps", "none, so arrival times are used")
    if (steps < 0).any() or (steps == 0).mean() > 0.25:
        seen = f"{(steps < 0).sum()} go back and {(steps == 0).sum()} repeat, of {len(times)}"
        return Finding("stamps", seen, "Have one driver stamp each sample as it is read.")
    pace = np.polyfit(arrivals - arrivals[0], times - times[0], 1)[0]
    if abs(pace - 1.0) > _MAX_CLOCK_ERROR:
        fix = "With a simulator, set use_sim_time; otherwise correct the driver's stamps."
        return Finding("stamps", f"run at {pace:.2f} times our clock", fix)
    return Finding(
        "stamps", f"in order, {1e3 * np.median(arrivals - times):.1f} ms behind our clock"
    )


def _velocity(times: Array, q: Array, v: Array) -> tuple[str, str]:
    """Compare the mean of v over each span with the change of q."""
    if np.isnan(v).any():
        return "not reported, so it is estimated from position", ""
    edges = np.unique(np.searchsorted(times, np.arange(0.0, times[-1], _SPAN_S)))
    if len(edges) < 4:
        return "too few samples to compare", "Listen for longer, with --seconds."
    travel = np.append(0.0, np.cumsum(0.5 * (v[1:] + v[:-1]) * np.diff(times)))
    reported, true = (np.diff(x[edges]) / np.diff(times[edges]) for x in (travel, q))
    fix = "Correct it in the driver, or publish no velocity: it is then estimated."
    varies = true.std() > _MIN_SPEED and np.ptp(q) > 0.01 and _is_smooth(true)
    scale, offset = np.polyfit(true, reported, 1) if varies else (1.0, np.mean(reported - true))
    error = np.std(reported - scale * true) / np.sqrt(len(true))  # of a mean
    if scale < -_MAX_SCALE_ERROR:
        return f"has the wrong sign: {scale:.2f} times the change of position", fix
    if varies and abs(scale - 1.0) > _MAX_SCALE_ERROR + 3.0 * error / true.std():
        return f"has the wrong scale: {scale:.3g} times the change of position", fix
    if abs(offset) > _MAX_OFFSET + 0.05 * abs(true.mean()) + 3.0 * error:
        return f"has an offset of {offset:.3g} from the change of position", fix
    if varies:
        return f"{scale:.2f} times the change of position, offset {offset:.2g}", ""
    return "no offset; move the joint while this runs, to test sign and scale too", ""


def _is_smooth(speeds: Array) -> bool:
    """Differenced noise changes sign from one span to the next; motion does not, or is large."""
    swings = speeds - speeds.mean()
    return bool(swings[1:] @ swings[:-1] > 0.0 or swings.std() > 10 * _MIN_SPEED)
