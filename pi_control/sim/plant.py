"""A simulated rig: wrong masses, true sticking, hard stops, and noisy encoders."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pi_control.errors import InputError
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip, dot, invert
from pi_control.robot.kinematics import Frame
from pi_control.robot.rigid_body import LINK_PARAMETERS, Exchange, RigidBody
from pi_control.robot.robot import Robot
from pi_control.sim.scenario import Scenario

_MAX_STEP_S = 5e-4


class _Physics(NamedTuple):
    q: Array  # (n,)
    v: Array  # (n,)
    applied: Array  # (n,)
    viscous: Array  # (n,)
    coulomb: Array  # (n,)
    spring: Array  # (n,)
    cogging: Array  # (n,)
    low: Array  # (n,)
    high: Array  # (n,)
    stiction: float
    stribeck_speed: float
    cogging_period: float
    inverse_mass: Array  # (n, n) scratch
    scratch: Array  # (3, n)


class Plant:
    def __init__(
        self,
        robot: Robot,
        scenario: Scenario,
        rng: np.random.Generator,
        gravity_compensated: bool = False,
        end_effector: str = "",
    ) -> None:
        self.robot, self.scenario, self._rng = robot, scenario, rng
        self.frame = Frame(robot, end_effector)
        n = len(robot.joints)
        self._body = RigidBody(robot)
        scales = self.per_joint("mass_scale") * (1 + scenario.mass_error * rng.uniform(-1, 1, n))
        self._unloaded = self._body.parameters()
        self._unloaded[:-n] *= np.repeat(scales[np.argsort(robot.order)], LINK_PARAMETERS)
        # A robot that carries its own weight knows its links, but not its payload.
        self._compensator = RigidBody(robot) if gravity_compensated else None
        if self._compensator:
            self._compensator.set_parameters(self._unloaded)
        self.set_payload(scenario.payload_mass)
        self.q, self.v = np.zeros(n), np.zeros(n)
        self.push = np.zeros(n)  # an outside torque on each joint
        self._physics = _Physics(
            self.q,
            self.v,
            np.zeros(n),
            self.per_joint("viscous"),
            self.per_joint("coulomb"),
            self.per_joint("spring"),
            self.per_joint("cogging"),
            robot.min_position,
            robot.max_position,
            scenario.stiction,
            scenario.stribeck_speed,
            scenario.cogging_period,
            np.zeros((n, n)),
            np.zeros((3, n)),
        )
        self.reset()

    def per_joint(self, key: str) -> Array:
        values, n = getattr(self.scenario, key), len(self.robot.joints)
        if len(values) not in (1, n):
            raise InputError(
                f"The plant's `{key}` needs one number, or one for each of {n} joints."
            )
        return np.resize(np.array(values, dtype=float), n)

    def set_payload(self, mass_kg: float) -> None:
        if len(self.scenario.payload_offset) != 3:
            raise InputError("The plant's `payload_offset` needs three numbers: x, y and z.")
        payload = self.frame.point_mass(mass_kg, np.array(self.scenario.payload_offset))
        self.parameters = self._unloaded + payload
        self._body.set_parameters(self.parameters)

    def reset(self) -> None:
        """Put the rig back to its start."""
        self._clock_s = 0.0
        self._effort: Array | None = None
        self._in_transit: deque[tuple[float, Array]] = deque()
        jitter = self._rng.normal(0.0, self.scenario.start_noise, (2, len(self.q)))
        span = np.where(self.robot.wraps, 0.0, self.robot.max_position - self.robot.min_position)
        low, high = self.robot.min_position + 0.05 * span, self.robot.max_position - 0.05 * span
        self.q[:], self.v[:] = np.clip(self.per_joint("start") + jitter[0], low, high), jitter[1]

    def measure(self) -> tuple[Array, Array]:
        """What the sensors report. A continuous joint reads from -π to π."""
        scenario, noise = self.scenario, self._rng.normal(size=(2, len(self.q)))
        q = self.robot.difference(self.q + scenario.position_noise * noise[0], 0 * self.q)
        q = np.round(q / scenario.resolution) * scenario.resolution
        return q, self.v + scenario.velocity_noise * noise[1]

    def advance(self, effort: Array, duration_s: float) -> None:
        """Send `effort` now, and let time pass."""
        if self._effort is None:
            # Until the first command arrives, something else carries the rig's weight.
            weight = self._body.torque(self.q, 0 * self.q, 0 * self.q)[self.robot.actuated]
            self._effort = 0 * weight if self._compensator else weight
        self._in_transit.append((self._clock_s + self.scenario.command_delay, effort))
        end_s = self._clock_s + duration_s
        while self._in_transit and self._in_transit[0][0] < end_s - 1e-9:
            arrival_s, arriving = self._in_transit.popleft()
            self._move_until(arrival_s, self._effort)
            self._effort = arriving
        self._move_until(end_s, self._effort)

    def _move_until(self, end_s: float, effort: Array) -> None:
        duration_s, self._clock_s = end_s - self._clock_s, end_s
        if duration_s < 1e-9:
            return
        robot, applied = self.robot, self._physics.applied
        applied[:] = self.push
        applied[robot.actuated] += np.clip(effort, -robot.max_effort, robot.max_effort)
        if self._compensator:
            weight = self._compensator.torque(self.q + 0.5 * duration_s * self.v, *[0 * self.q] * 2)
            applied[robot.actuated] += weight[robot.actuated]
        steps = max(math.ceil(duration_s / _MAX_STEP_S - 1e-9), 1)
        for _ in _simulate(self._physics, self._body.exchange, steps, duration_s / steps):
            self._body.update_derivatives()


@kernel
def _simulate(plant: _Physics, body: Exchange, steps: int, dt: float) -> Iterator[int]:
    """Semi-implicit Euler; friction and stops are impulses. Yields for Pinocchio at each step."""
    q, v, n, order = plant.q, plant.v, len(plant.q), body.order
    torque, grip, impulse = plant.scratch[0], plant.scratch[1], plant.scratch[2]
    for step in range(steps):
        for j in range(n):
            body.q[order[j]], body.v[order[j]], body.a[order[j]] = q[j], v[j], 0.0
        yield step
        for j in range(n):
            torque[j] = plant.applied[j] - body.torque[order[j]] - plant.viscous[j] * v[j]
            torque[j] -= plant.spring[j] * q[j]
            torque[j] -= plant.cogging[j] * math.sin(math.tau * q[j] / plant.cogging_period)
            breakaway = plant.stiction * math.exp(-((v[j] / plant.stribeck_speed) ** 2))
            grip[j], impulse[j] = dt * plant.coulomb[j] * (1.0 + breakaway), 0.0
            for i in range(n):
                plant.inverse_mass[i, j] = body.mass[order[i], order[j]]
            plant.inverse_mass[j, j] += dt * plant.viscous[j]  # implicit, or a light joint blows up
        invert(plant.inverse_mass)
        for j in range(n):
            v[j] += dt * dot(plant.inverse_mass[j], torque, n)
        for _ in range(6):
            for j in range(n):
                own = plant.inverse_mass[j, j]
                free = v[j] - own * impulse[j]
                speed = free + own * clip(-free / own, -grip[j], grip[j])
                speed = clip(speed, (plant.low[j] - q[j]) / dt, (plant.high[j] - q[j]) / dt)
                change = (speed - v[j]) / own
                impulse[j] += change
                for i in range(n):
                    v[i] += plant.inverse_mass[i, j] * change
        for j in range(n):
            q[j] += dt * v[j]
