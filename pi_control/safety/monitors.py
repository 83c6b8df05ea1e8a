"""The monitors, and which of their findings are faults."""

import math

import numpy as np

from pi_control.dynamics.verified import UNTRIED, is_arm
from pi_control.estimation.sensing import Sensing
from pi_control.robot.kinematics import Frame
from pi_control.robot.robot import Robot
from pi_control.safety.collisions import ContactMonitor
from pi_control.safety.encoders import frozen_joints, go_blind
from pi_control.safety.motors import MotorMonitor
from pi_control.safety.oscillation import OscillationMonitor
from pi_control.settings.controller import Settings

_COLLISION = 2.0  # the level of a force from outside that is a fault
_ADVICE = "If it is meant to touch things, set `expect_contact`."


class Monitors:
    """A rig with passive joints falls when it stops, so no push on it is a fault."""

    def __init__(self, robot: Robot, settings: Settings, frame: Frame, sensing: Sensing) -> None:
        self._robot, self._sensing, self._is_arm = robot, sensing, is_arm(robot, settings)
        self.contact = ContactMonitor(robot, frame, sensing.observer)
        self.motors = MotorMonitor(robot, sensing.observer.estimate)
        self._oscillation = OscillationMonitor(sensing.observer.estimate)
        self.softening = self._oscillation.softening
        self.reset()

    def reset(self) -> None:
        self.contact.reset()
        self.motors.reset()
        self.unlearnable, self.went_blind = "", False  # of the last sample
        self._pushed_s = self._stopping_s = 0.0

    def watch(self, settings: Settings, max_force_n: float, stopping: bool) -> str:
        """Call after each sample. Returns the fault, if any."""
        sensing, contact, model = self._sensing, self.contact, self._sensing.observer.model
        dt = sensing.checks.dt
        tried = model.error_share < UNTRIED
        expected = settings.expect_contact
        self.unlearnable, self.went_blind = "", False
        np.maximum(self.softening, model.elasticity, out=self.softening)
        jitter = sensing.checks.readings.jitter[1]
        # A new payload swings a joint too, and lower gains would not help.
        swings = self._is_arm and contact.payload_kg <= 0.0
        if swings and self._oscillation.watch(dt, sensing.v, jitter, not tried):
            self.unlearnable = "oscillation"
        if self._is_arm and tried:
            timing_s = sensing.lateness.spread_s + 0.5 * sensing.lateness.late_s
            contact.watch(dt, max_force_n, timing_s, self.softening)
        sensing.lateness.payload_changes = contact.payload_kg > 0.0
        if pushed := contact.outside_level > 1.0:
            self.unlearnable = "external force"
        contact.remember(dt, pushed and expected)
        self._pushed_s = max(self._pushed_s + (dt if pushed else -dt), 0.0)
        collides = max(contact.level, contact.outside_level / _COLLISION) > 1.0 and not expected
        patience_s = math.inf if expected else settings.surprise_timeout
        knows_inertia = settings.prior != "none" and (tried or not self._is_arm)
        error, noise = contact.error if knows_inertia else None, sensing.checks.readings.miss
        self._stopping_s = (self._stopping_s + dt) * stopping
        sensing.moves_freely = self._is_arm and tried and not expected
        frozen = self._frozen(pushed, math.inf if expected else self._stopping_s)
        if fault := self.motors.watch(dt, sensing.v, noise, patience_s, error, stopping) or frozen:
            return fault
        if collides:
            return (
                f"{contact.describe()}. Check for a collision, a brake, a dead or miswired motor, "
                "a frozen encoder, late commands, or a payload too heavy for `max_contact_force`. "
                f"{_ADVICE}"
            )
        if self._pushed_s > patience_s:
            return f"{contact.describe()}, and has for {patience_s:g} s. Check the rig. {_ADVICE}"
        return ""

    def _frozen(self, pushed: bool, blocked_s: float) -> str:
        """A push may explain a reading that has stood for up to `blocked_s`."""
        sensing, estimate = self._sensing, self._sensing.observer.estimate
        if not (
            sensing.checks.readings.repeated.any() and (frozen := frozen_joints(sensing)).any()
        ):
            return ""
        may_be_blocked = pushed and sensing.checks.readings.repeated[frozen].max() < blocked_s
        if may_be_blocked and not estimate.noisy[frozen].any() and self.contact.is_at_the_tool():
            estimate.sceptic[:] = estimate.state
            return ""
        go_blind(sensing, frozen)
        self.contact.reset()
        self.went_blind = True
        return (
            f"The position of '{self._robot.joints[np.argmax(frozen)]}' does not change, though "
            "the joint should have moved. Check its encoder, and that it is free to move."
        )
