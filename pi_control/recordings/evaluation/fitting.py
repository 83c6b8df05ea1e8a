"""Learning from recordings, and deciding whether the result deserves trust."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from pi_control.control.controller import Controller
from pi_control.errors import InputError, raise_problems
from pi_control.numerics.compiled import Array
from pi_control.recordings.evaluation.forecasts import AHEAD_S, Forecasts, forecast, rms
from pi_control.recordings.readers.reading import progress_bar
from pi_control.recordings.recording import Recording
from pi_control.robot.robot import Robot
from pi_control.settings.controller import Settings

_CHUNK = 4096
_HELD_OUT_SHARE, _MAX_HELD_OUT_GLANCES = 0.2, 600  # two minutes of motion
_MIN_MOVING_GLANCES = 10  # two seconds
_MIN_FORECASTS = 5
_MIN_HELD = 0.8
_FAR_OVER = 2.0  # times a limit
_TOO_POOR = "The data is too poor to learn from"


@dataclasses.dataclass(frozen=True)
class Fit:
    rejected: Counter[str]  # samples and messages that taught nothing, by reason
    forecasts: Forecasts  # on the held-out time
    problems: list[str]  # why the model must not be used
    warnings: list[str]


def offline_controller(settings: Settings) -> Controller:
    """It refits after each further 40% of data, however long that takes: refits are the cost."""
    return Controller(dataclasses.replace(settings, refit_period=3600.0, costs=()))


def replay(
    controller: Controller, recording: Recording, progress: Callable[[int], None] = lambda _: None
) -> None:
    """Send each sample down the live path. `progress` gets the size of each chunk."""
    for begin in range(0, len(recording), _CHUNK):
        chunk = recording.part(begin, begin + _CHUNK)
        controller.observe_many(chunk.times, chunk.q, chunk.v, chunk.efforts)
        progress(len(chunk))


def hold_out(
    robot: Robot, recordings: Sequence[Recording]
) -> tuple[list[Recording], list[Recording]]:
    """Split off the last fifth of the time in motion, so that a rig at rest is no easy test."""
    moving = [
        (k, row)
        for k, recording in enumerate(recordings)
        for rows, directions in [recording.glances(robot)]
        for row in rows[directions.any(axis=1)]
    ]
    count = min(int(_HELD_OUT_SHARE * len(moving)), _MAX_HELD_OUT_GLANCES)
    if not count:
        return list(recordings), []
    (k, first), (last_k, last) = moving[-count], moving[-1]
    after = list(recordings[k : last_k + 1])
    rest = np.searchsorted(after[-1].elapsed(), after[-1].elapsed()[last] + 3 * AHEAD_S)
    after[-1] = after[-1].part(0, int(rest))
    return [*recordings[:k], recordings[k].part(0, first)], [after[0].part(first), *after[1:]]


def fit(controller: Controller, lessons: Sequence[Recording], tests: Sequence[Recording]) -> Fit:
    """Teach `controller` the `lessons`, and judge it on the `tests`, which it never learns."""
    robot, settings = controller.robot, controller.settings
    if not settings.learning:
        raise InputError("`learning` is false, so nothing would be learned. Set it to true.")
    warnings = survey(robot, lessons)
    total, done = sum(map(len, lessons)), 0
    with progress_bar("Learning") as show:

        def progress(samples: int) -> None:
            nonlocal done
            show((done := done + samples) / total)

        for recording in lessons:
            controller.reset()
            replay(controller, recording, progress)
        controller.refit()
    bare = offline_controller(settings)
    forecasts = Forecasts.join([forecast(controller, bare, r) for r in tests], len(robot.joints))
    unused = controller.status.unused
    by_file = {recording.name: recording.rejected for recording in [*lessons, *tests]}
    problems = _judge(forecasts)
    if unused.total() > 0.5 * total:
        problems.append(
            f"over half of the samples taught nothing: {dict(unused)}. Check that positions are "
            "in rad or m, that they keep off the limits, and that one source reports them."
        )
    if not problems and forecasts.held.mean() < _MIN_HELD:
        warnings.append(
            "The model is overconfident on the held-out time. Record more motion like that."
        )
    if changes := controller.diagnostics()["changes_detected"]:
        warnings.append(
            f"The dynamics changed {changes} time(s), by a payload or a long push. "
            "The model is that of the last part."
        )
    return Fit(sum(by_file.values(), unused), forecasts, problems, warnings)


def survey(robot: Robot, recordings: Sequence[Recording]) -> list[str]:
    """Refuse data that cannot teach, before spending time on it. Returns the lesser defects."""
    recordings = [recording for recording in recordings if len(recording)]
    directions = np.vstack([recording.glances(robot)[1] for recording in recordings])
    if directions.any(axis=1).sum() < _MIN_MOVING_GLANCES:
        raise InputError(
            f"{_TOO_POOR}: the rig moves for under 2 s of the time that is not held out. "
            "Record at least 10 s in which every joint moves both ways."
        )
    low = np.min([recording.efforts.min(axis=0) for recording in recordings], axis=0)
    high = np.max([recording.efforts.max(axis=0) for recording in recordings], axis=0)
    problems = [
        f"the effort of '{name}' reaches {size:.3g}, and its limit is {limit:g}. "
        "Record N·m or N, not current; or correct the limit."
        for name, size, limit in zip(
            robot.actuated_joints, np.maximum(high, -low), robot.max_effort, strict=True
        )
        if size > _FAR_OVER * limit
    ]
    if (low == high).all():
        problems.append(
            f"the efforts stay at {low.tolist()} throughout. Record the commands that drive the "
            "rig: many drivers leave `effort` in joint_states at zero."
        )
    raise_problems(_TOO_POOR, problems)
    return unexplored(robot, directions)


def unexplored(robot: Robot, directions: Array) -> list[str]:
    """A warning for each joint that does not move both ways. See `Recording.glances`."""
    seldom = np.minimum((directions > 0).sum(axis=0), (directions < 0).sum(axis=0)) < 2
    return [
        f"'{name}' hardly moves, or only one way, so its friction and inertia stay guesses."
        for name in np.array(robot.joints)[seldom]
    ]


def _judge(forecasts: Forecasts) -> list[str]:
    if len(forecasts.errors) < _MIN_FORECASTS:
        return ["too little unbroken motion is held out to judge the model. Record for longer."]
    if rms(forecasts.errors) > rms(forecasts.urdf_errors) + rms(forecasts.spreads).clip(max=1e-3):
        return [
            "the model predicts the held-out time worse than the bare URDF does. Check the "
            "efforts' order, sign and unit, and `gravity_compensated`; or record more motion."
        ]
    return []
