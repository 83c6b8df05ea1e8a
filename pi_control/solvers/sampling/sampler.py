"""Path-integral control by importance sampling (Kappen's lecture; Thijssen and Kappen 2015).

Paths are drawn under the current control u, and Girsanov's term makes up for that:

    S_u = S + λ Σ (½ θ² + θ z),    θ = u / σ,    z = ε / σ
    Ψ = E exp(-S_u / λ),           u* = u + E[exp(-S_u / λ) ε] / Ψ

Where the noise is correlated in time, θ and z are whitened first.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pi_control.errors import InputError
from pi_control.numerics import arguments
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import clip
from pi_control.solvers.sampling.system import System
from pi_control.solvers.sampling.weights import weigh

MAX_NUMBERS = 10**8  # samples × horizon × (states + controls)
_KNOTS_AT_ONCE = 20  # open loop; more would push the controls out of the cache

Feedback = Callable[[Array, float], ArrayLike]  # from states (nx, K) and the time to (m, K)


@dataclass(frozen=True)
class Estimate:
    """What one batch of K paths says."""

    costs: Array  # (K,) S_u; infinite for a path that failed
    weights: Array  # (K,) annealed; they sum to one, or to zero if every path failed
    log_psi: float  # the optimal cost is -λ log Ψ
    raw_effective_samples: float  # at λ: how far log Ψ can be trusted
    effective_samples: float  # of `weights`
    temperature: float  # of `weights`
    paths: Array | None  # (H + 1, nx, K) if asked for


class Sampler:
    """Holds `controls` (H, m), and improves them. With a `policy`, they are added to its output."""

    def __init__(
        self,
        problem: System,
        horizon: int,
        samples: int = 1000,
        *,
        policy: Feedback | None = None,
        min_effective_samples: float = 5.0,
        seed: int = 0,
    ) -> None:
        self.problem, self.policy = problem, policy
        self.horizon = knots = arguments.count("horizon", horizon)
        self.samples = samples = arguments.count("samples", samples, 2)
        self._min_size = arguments.number("min_effective_samples", min_effective_samples, 0.0)
        m = problem.controls
        if samples * knots * (problem.states + m) > MAX_NUMBERS:
            raise InputError(
                f"samples × horizon × (states + controls) is over {MAX_NUMBERS:,}. "
                "Take fewer samples, and more iterations."
            )
        self._controls = np.zeros((knots, m))
        self.noise_shares = np.ones((knots, 1))  # of the problem's noise, at each knot
        self.estimate: Estimate | None = None  # the latest
        self.unit_noise = np.zeros((knots, m, samples), np.float32)  # ε / σ of the latest batch
        self._normals = _Normals((knots, m, (samples + 1) // 2), arguments.count("seed", seed, 0))
        self._applied = np.zeros((min(_KNOTS_AT_ONCE, knots), m, samples))
        self._scratch = np.zeros((2 * m + 2, samples))

    @property
    def controls(self) -> Array:
        return self._controls

    @controls.setter
    def controls(self, values: ArrayLike) -> None:
        self._controls = arguments.filled("controls", values, self._controls.shape)

    def step(self, x: ArrayLike, t: float = 0.0, iterations: int = 1) -> Array:
        """One step of receding-horizon control: improve, give the control (m,), and shift."""
        control = self.improve(x, t, iterations)
        self.shift()
        return control

    def improve(self, x: ArrayLike, t: float = 0.0, iterations: int = 1) -> Array:
        """Move `controls` to the estimate of u*. Returns the control (m,) for x at t."""
        problem, x = self.problem, arguments.filled("x", x, (self.problem.states,))
        for _ in range(arguments.count("iterations", iterations)):
            weights = self._draw(x[:, None], t, keep_paths=False).weights.astype(np.float32)
            change = (self.unit_noise.reshape(-1, self.samples) @ weights).reshape(self.horizon, -1)
            self._controls += self.noise_shares * problem.noise * change
            if self.policy is None:
                np.clip(self._controls, problem.low, problem.high, out=self._controls)
        return self._control(self._controls[0], self.policy, x[:, None], t)

    def shift(self, knots: int = 1) -> None:
        """Drop the first controls. The last is repeated."""
        rows = np.arange(knots, knots + self.horizon)
        self._controls = self._controls.take(rows, axis=0, mode="clip")

    def warm_start(self, policy: Feedback, x: ArrayLike, t: float = 0.0) -> Array:
        """Set `controls` to what `policy` does from x without noise. Returns x (H + 1, nx)."""
        if self.policy is not None:
            raise InputError("This sampler adds `controls` to a policy, so it needs no warm start.")
        problem = self.problem
        states = arguments.filled("x", x, (problem.states,))[:, None].copy()
        problem.begin(states, t, self.horizon)
        path, nothing = [states[:, 0].copy()], np.zeros(problem.controls)
        for k in range(self.horizon):
            self._controls[k] = self._control(nothing, policy, states, t + k * problem.dt)
            problem.advance(k, self._controls[k].reshape(1, -1, 1))
            path.append(states[:, 0].copy())
        return np.array(path)

    def draw(self, x: ArrayLike, t: float = 0.0, keep_paths: bool = False) -> Estimate:
        """Sample paths from x, or from one row of x each, and change no control."""
        return self._draw(
            arguments.filled("x", x, (self.samples, self.problem.states)).T, t, keep_paths
        )

    def _draw(self, starts: Array, t: float, keep_paths: bool) -> Estimate:
        problem, knots, m = self.problem, self.horizon, self.problem.controls
        t = arguments.number("t", t, -1e100)
        states = np.empty((problem.states, self.samples))
        states[:] = starts
        problem.begin(states, t, knots)
        paths = np.empty((knots + 1, *states.shape)) if keep_paths else None
        memory = math.exp(-problem.dt / problem.noise_time) if problem.noise_time else 0.0
        noise = self._normals.draw(), self.noise_shares * problem.noise, memory, self.unit_noise
        limits = problem.low, problem.high
        self._scratch.fill(0.0)
        stride = 1 if keep_paths or self.policy is not None else len(self._applied)
        for k in range(0, knots, stride):
            if paths is not None:
                paths[k] = states
            if self.policy is not None:
                _ask(self.policy, states, t + k * problem.dt, self._scratch[:m])
            applied = self._applied[: min(stride, knots - k)]
            _perturb(k, self._controls, *noise, *limits, self._scratch, applied)
            problem.advance(k, applied)
        if paths is not None:
            paths[-1] = states
        with np.errstate(over="ignore", invalid="ignore"):
            costs = problem.finish() + problem.temperature * self._scratch[-1]
        weights = np.empty(self.samples)
        results = weigh(costs, problem.temperature, self._min_size, weights)
        self.estimate = Estimate(costs, weights, *results, paths)
        return self.estimate

    def _control(self, offset: Array, policy: Feedback | None, state: Array, t: float) -> Array:
        feedback = np.zeros((len(offset), 1))
        if policy is not None:
            _ask(policy, state, t, feedback)
            feedback[~np.isfinite(feedback)] = 0.0
        return np.minimum(np.maximum(offset + feedback[:, 0], self.problem.low), self.problem.high)


class _Normals:
    """Box and Muller's transform vectorises, so it is over twice as fast as numpy's ziggurat."""

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        self._rng, size = np.random.Generator(np.random.SFC64(seed)), math.prod(shape)
        self._uniform, self._pairs = np.zeros((2, 2, (size + 1) // 2), np.float32)
        self._normals = self._pairs.reshape(-1)[:size].reshape(shape)

    def draw(self) -> Array:
        radius, angle = self._rng.random(dtype=np.float32, out=self._uniform)
        np.log(np.subtract(1.0, radius, out=radius), out=radius)
        np.sqrt(np.multiply(-2.0, radius, out=radius), out=radius)
        angle *= math.tau
        np.sin(angle, out=self._pairs[0])
        np.cos(angle, out=self._pairs[1])
        self._pairs *= radius
        return self._normals


def _ask(policy: Feedback, states: Array, t: float, out: Array) -> None:
    with np.errstate(all="ignore"):  # a path may have diverged
        controls = policy(states, t)
    try:
        out[:] = controls
    except (TypeError, ValueError) as error:
        raise InputError(f"The policy must return controls shaped {out.shape}: {error}.") from error


@kernel
def _perturb(
    first: int,
    controls: Array,
    normals: Array,
    sigmas: Array,
    memory: float,
    unit_noise: Array,
    low: Array,
    high: Array,
    scratch: Array,
    applied: Array,
) -> None:
    """Fill `unit_noise` and `applied` from the knot `first` on. Each normal serves with both signs.

    The rows of `scratch` are the policy's output (m), u / σ at the knot before (m), z, and the
    sum of Girsanov's term.
    """
    m, samples, half = len(low), applied.shape[2], normals.shape[2]
    z, girsanov = scratch[2 * m], scratch[2 * m + 1]
    for k in range(first, first + len(applied)):
        kept = memory if k else 0.0
        fresh = math.sqrt(1.0 - kept * kept)
        for i in range(m):
            drawn, mirrored, feedback, before = normals[k, i], z[half:], scratch[i], scratch[m + i]
            for s in range(half):
                z[s] = drawn[s]
            for s in range(samples - half):
                mirrored[s] = -drawn[s]
            noise, earlier, out = unit_noise[k, i], unit_noise[k - 1, i], applied[k - first, i]
            for s in range(samples):
                noise[s] = fresh * z[s] + (kept * earlier[s] if kept else 0.0)
            control, sigma, least, most = controls[k, i], sigmas[k, i], low[i], high[i]
            for s in range(samples):
                out[s] = clip(control + feedback[s] + sigma * noise[s], least, most)
            # A control without noise is part of the dynamics: it has no price, and never moves.
            for s in range(samples if sigma > 0.0 else 0):
                scaled = (control + feedback[s]) / sigma
                theta = (scaled - kept * before[s]) / fresh
                girsanov[s] += theta * (0.5 * theta + z[s])
                before[s] = scaled
