"""A frozen encoder: by the verified model, its joint has moved, and its reading has not."""

import numpy as np

from pi_control.estimation.observer import RESTING_S
from pi_control.estimation.sensing import Sensing
from pi_control.numerics.compiled import Array

_TRAVEL = 0.01  # rad or m
_REPEATS = 4  # in a row, of a reading that has never repeated


def frozen_joints(sensing: Sensing) -> Array:
    """(n,) bool."""
    estimate, readings = sensing.observer.estimate, sensing.checks.readings
    moved = np.abs(estimate.sceptic[0] - readings.sample[: len(estimate.bias)])
    moved = moved > _TRAVEL + 3.0 * readings.miss
    certain = readings.repeats[0] >= _REPEATS + 3.0 * readings.repeats[1] * ~sensing.abrupt
    # Where repeats are normal, the joint must also seem to be held by more than friction.
    likely = (estimate.held > 0.0) & (readings.repeated > RESTING_S)
    return np.where(estimate.noisy, certain, likely) & moved & (estimate.blind == 0.0)


def go_blind(sensing: Sensing, frozen: Array) -> None:
    """Undo what the `frozen` readings did to the estimate, and carry those joints by the model."""
    estimate = sensing.observer.estimate
    estimate.state[:, frozen], estimate.blind[frozen] = estimate.sceptic[:, frozen], 1.0
    sensing.v[frozen] = estimate.state[1, frozen]
