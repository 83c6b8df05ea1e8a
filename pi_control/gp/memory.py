"""A bounded store of observations from which the posterior can be built again."""

import numpy as np

from pi_control.gp.posterior import Observation
from pi_control.numerics.compiled import Array, kernel


class Memory:
    """When full, it drops the older of its closest pair: standing still erases nothing else."""

    def __init__(self, capacity: int, input_scales: Array, outputs: int, weights: int) -> None:
        self._input_scales = input_scales.copy()
        self.count = 0
        self.rows = Observation(
            inputs=np.zeros((capacity, len(input_scales))),
            features=np.zeros((capacity, outputs, weights)),
            targets=np.zeros((capacity, outputs)),
            noise_variance=np.zeros((capacity, outputs)),
        )
        self.spacing = np.zeros(capacity)  # squared distance to the nearest later row

    def add(self, observation: Observation) -> None:
        held = self.count
        slot = _free_slot(
            self.rows.inputs, held, observation.inputs, self._input_scales, self.spacing
        )
        for column, value in zip(self.rows, observation, strict=True):
            column[slot] = value
        self.spacing[slot] = np.inf
        self.count = max(held, slot + 1)

    def snapshot(self) -> Observation:
        """A copy of the rows, stacked, with the most isolated first."""
        order = np.argsort(-self.spacing[: self.count], kind="stable")
        return Observation(*(column[order] for column in self.rows))


@kernel
def _free_slot(inputs: Array, held: int, new: Array, scales: Array, spacing: Array) -> int:
    """Count `new` into the spacing, and choose its row."""
    closest = 0
    for i in range(held):
        distance = 0.0
        for d in range(len(new)):
            distance += ((inputs[i, d] - new[d]) / scales[d]) ** 2
        spacing[i] = min(spacing[i], distance)
        closest = i if spacing[i] < spacing[closest] else closest
    return held if held < len(spacing) else closest
