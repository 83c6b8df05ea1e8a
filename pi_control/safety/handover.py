"""A supervisor as one array of numbers, from which another process can stop the rig."""

import numpy as np

from pi_control.dynamics.verified import VerifiedModel
from pi_control.numerics.compiled import Array
from pi_control.safety.supervisor import Supervisor


def _arrays(supervisor: Supervisor) -> list[Array]:
    estimate, monitors = supervisor.observer.estimate, supervisor.monitors
    sensors = estimate.blind, supervisor.checks.readings.offset
    return [*estimate.state[:2], *sensors, monitors.softening, monitors.motors.cut]


def pack(supervisor: Supervisor) -> Array:
    contact, stop, model = supervisor.monitors.contact, supervisor.stopping, supervisor.model
    loads = [stop.carried] * 2 if stop else [contact.steady, supervisor.observer.estimate.load]
    numbers = model.error_share, supervisor.sensing.delay_s, 0.0 if stop else contact.outside_level
    return np.concatenate(
        [numbers, supervisor.efforts.last, *loads, *model[:-1], *_arrays(supervisor)]
    )


def unpack(supervisor: Supervisor, packed: Array, then: float, now: float) -> None:
    """Take up what a supervisor of the same robot had `then`. Its last effort has acted since."""
    sensing, observer, robot = supervisor.sensing, supervisor.observer, supervisor.robot
    shapes = [
        supervisor.efforts.last,
        observer.q,
        observer.q,
        *supervisor.untried[:-1],
        *_arrays(supervisor),
    ]
    numbers, effort, steady, load, *rest = np.split(packed, np.cumsum([3, *map(len, shapes[:-1])]))
    model, arrays = rest[: len(supervisor.untried) - 1], rest[len(supervisor.untried) - 1 :]
    supervisor.reset(effort)
    supervisor.trust(VerifiedModel._make([*model, numbers[0]]))
    observer.restart(then, np.concatenate(arrays[:2]))
    for ours, theirs in zip(_arrays(supervisor), arrays, strict=True):
        ours[:] = theirs
    readings = sensing.checks.readings
    estimate = observer.estimate
    contact = supervisor.monitors.contact
    readings.sample[robot.layout.q] = observer.q
    readings.raw[robot.layout.q] = observer.q + readings.offset
    estimate.load[:], estimate.efforts[:, robot.actuated] = load, effort
    supervisor.monitors.motors.answered[:] = 1.0
    sensing.given_delay_s, sensing.coasting = numbers[1] - sensing.lateness.late_s, True
    sensing.coast(now)
    observer.residual[:], contact.steady, contact.outside_level = steady, steady.copy(), numbers[2]
