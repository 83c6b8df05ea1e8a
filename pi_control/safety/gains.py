"""By how much gains must be lowered, for what the verified model knows of the loop."""

import numpy as np

from pi_control.dynamics.verified import VerifiedModel
from pi_control.estimation.sensing import USUAL_DELAY_S, Sensing
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot

_INERTIA_MARGIN = 1.3  # by which the planner's inertia may exceed the verified one, at full gain
_GAIN_MARGIN = 3.0  # of each feedback loop
_PLANNERS_LAG_S = 0.015  # an unknown delay at which the planner's gains are halved
_GENTLEST = 3.0  # times slower, for a heavy payload or a low `max_contact_force`


class GainBounds:
    """A softening divides the stiffness, and so the damping by its root. Arrays are (n,)."""

    def __init__(self, robot: Robot, sensing: Sensing, measured: Array) -> None:
        """`measured` is the softening that oscillations have called for."""
        self._sensing, self._measured, self._bare = sensing, measured, RigidBody(robot)
        self._links = self._bare.parameters()[: -len(measured)]
        self._order = np.argsort(robot.order)
        self._model: VerifiedModel | None = None
        self.lags = np.ones(len(measured))  # by which the filter and the stop stretch the lag
        self._unloading = 1.0

    def look(self) -> None:
        """A payload can be put down at any moment, so each loop must be stable without it."""
        observer, links = self._sensing.observer, self._links
        if observer.model is not self._model:
            self._model = observer.model
            rotors = self._model.parameters[len(links) :].clip(0.0)
            rotors += self._model.unknown_rotor[self._order]
            self._bare.set_parameters(np.append(links, rotors))
        shares = np.nan_to_num(observer.estimate.inverse_mass @ self._bare.mass_matrix(observer.q))
        least = _GAIN_MARGIN * np.linalg.eigvals(shares).real.min()
        self._unloading = 1.0 / min(max(least, 1.0 / _GENTLEST), 1.0)

    def update(self) -> None:
        """Call before each command."""
        np.maximum(self._measured, self._unloading, out=self.lags)

    def softening(self, mass_matrix: Array, delay_s: float, force_share: float) -> Array:
        """For a planner with these ideas of inertia and delay, and that share of the default
        `max_contact_force`.
        """
        sensing, inertia = self._sensing, mass_matrix.diagonal()
        verified = sensing.observer.body.mass_matrix(sensing.observer.q).diagonal()
        self.look()
        heavy = np.maximum(inertia / (_INERTIA_MARGIN * verified), 1.0)
        late = 1.0 + max(sensing.delay_s - delay_s - USUAL_DELAY_S, 0.0) / _PLANNERS_LAG_S
        # To jolt one joint is to jolt each that must balance its inertia.
        coupled = np.abs(mass_matrix) / np.sqrt(np.outer(inertia, inertia)) * (self._measured - 1.0)
        # The force of an impact grows with the root of the stiffness.
        least = max(min(1.0 / force_share, _GENTLEST), self._unloading) ** 2
        return np.maximum((1.0 + coupled.max(axis=1)) * heavy * late, least)
