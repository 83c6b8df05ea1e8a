"""When a snapshot of the adapting model has earned the right to guard the rig."""

import numpy as np

from pi_control.dynamics.model import LearnedModel
from pi_control.dynamics.verified import PROBED, VERIFIED, VerifiedModel, rotors_alone
from pi_control.gp.posterior import Observation
from pi_control.learning.observations import score
from pi_control.learning.state import LearnerState
from pi_control.numerics.compiled import Array

_WINDOWS = 10  # in which a joint moves: 0.4 s
_MAX_ERROR = 0.05  # RMS, of the torque scale, beyond the sensors' noise
_WORSE = 1.5  # times the squared error of the model that it would replace


class Verification:
    """A candidate is frozen, and must then predict windows that it has not learned."""

    def __init__(self) -> None:
        self.verified: LearnerState | None = None
        self.candidate: LearnerState | None = None
        self.baseline: LearnerState | None = None  # the prior, which the first must match
        self._windows, self._errors = 0, np.zeros(3)  # the candidate's, the incumbent's, the noise

    def begin(self, candidate: LearnerState) -> None:
        self.candidate, self._windows, self._errors[:] = candidate, 0, 0.0

    def judge(self, row: Observation) -> None:
        """By a window in which a joint moves. A candidate that has had enough of them is gone."""
        candidate = self.candidate
        assert candidate is not None
        scale = candidate.prior.torque_scale**2
        for k, state in enumerate([candidate, self.verified or self.baseline or candidate]):
            self._errors[k] += np.mean(score(state.posterior, row).error ** 2 / scale)
        self._errors[2] += np.mean(row.noise_variance / scale)
        self._windows += 1
        if self._windows == _WINDOWS:
            own, incumbent, noise = self._errors / _WINDOWS
            if own < _MAX_ERROR**2 + 2.0 * noise and own < _WORSE * incumbent + 1e-12:
                self.verified, candidate.verified = candidate, True
            self.candidate = None


def verified_model(
    state: LearnerState, model: LearnedModel, q: Array, urdf: VerifiedModel
) -> VerifiedModel:
    """The rigid body and the friction of a verified `state`, which `model` is close to at q."""
    prior, n, rigid = state.prior, model.n, state.prior.lift.shape[1]
    if not prior.basis.knows_inertia:
        return urdf._replace(parameters=rotors_alone(model.robot, model.mass_matrix(q).diagonal()))
    parameters = prior.parameters + prior.lift @ state.weights[:rigid]
    # Under the prior `inertia`, the weight that it has learned is in no rigid body.
    gravity, error = (
        (prior.gravity, VERIFIED) if prior.basis.knows_drift else (urdf.gravity, PROBED)
    )
    coulomb, viscous = state.weights[rigid : rigid + 2 * n].reshape(2, n).copy()
    return VerifiedModel(
        parameters, gravity, coulomb, viscous, np.zeros(n), prior.elasticity, error
    )
