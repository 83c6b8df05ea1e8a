"""Fitting new hyper-parameters, and proving the result on data that it has not seen."""

from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from pi_control.gp.posterior import Hyperparameters, Observation, Posterior, prior_posterior, update
from pi_control.learning.observations import score
from pi_control.numerics.compiled import Array

_MAX_FIT_TARGETS = 300  # rows × joints; the fit is cubic in it


class Scored(NamedTuple):
    observation: Observation
    log_density: float  # under the model in use, before it saw the observation
    learned: bool


def refit(
    guess: Hyperparameters, rows: Observation, relevance: Array, max_points: int
) -> Posterior:
    """A new posterior from stacked `rows`, which have the most informative first."""
    from pi_control.gp.fit import fit_hyperparameters  # torch loads only where fits run

    count = max(_MAX_FIT_TARGETS // rows.targets.shape[1], 50)
    fitted = fit_hyperparameters(guess, Observation(*(c[:count] for c in rows)), relevance)
    posterior = prior_posterior(fitted, max_points)
    for row in zip(*rows, strict=True):
        update(posterior, Observation(*row))
    return posterior


class Candidate:
    """One refit, from its start to the verdict."""

    def __init__(self, executor: Executor | None, *job: Any) -> None:
        """`job` has the arguments of `refit`."""
        self.result: Future[Posterior] = Future()
        self._scored, self._advantage = 0, 0.0
        try:
            if executor is None:
                self.result.set_result(refit(*job))
            else:
                self.result = executor.submit(refit, *job)
        except (ArithmeticError, RuntimeError) as error:
            self.result.set_exception(error)

    def verdict(self, fresh: list[Scored], max_rows: int) -> bool | None:
        """Whether it predicts `fresh` at least as well as the model in use; None while unknown.

        Each call catches up on at most `max_rows` of them. A failed fit raises here.
        """
        if not self.result.done():
            return None
        posterior = self.result.result()
        for row, rival, learned in fresh[self._scored : self._scored + max_rows]:
            self._advantage += score(posterior, row).log_density - rival
            if learned:
                update(posterior, row)
            self._scored += 1
        return None if self._scored < len(fresh) else self._advantage >= 0.0
