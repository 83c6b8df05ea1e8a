"""Tracking on the PUMA, beside PID with gravity compensation and computed torque.

All three run at 50 Hz on the same plants, sensors, limits and URDF. The baselines' 18 gains are
tuned on the plant itself, by a random search on three other seeds. Ours starts from the URDF.

python benchmarks/puma_tracking.py
"""

import functools

from common import SEEDS, header, in_parallel, probe, rig_and_plant, row

import numpy as np

import pi_control.gp.fit  # noqa: F401  # loaded once, before the workers fork
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody
from pi_control.sim.plant import Plant

DT, STEPS, TUNING_ROUNDS = 0.02, 400, 150
TIMES = DT * np.arange(STEPS + 1)


def reference(start: Array, seed: int) -> tuple[Array, Array, Array]:
    """q, v and a, each (STEPS + 1, 6): two cosines a joint, from rest."""
    rng = np.random.default_rng(seed)
    rates, sizes = rng.uniform(0.8, 3.0, (2, 1, 6)), rng.uniform(0.08, 0.16, (2, 1, 6))
    sizes *= rng.choice([-1, 1], sizes.shape)
    phases = rates * TIMES[:, None]
    return (
        start + (sizes * (1 - np.cos(phases))).sum(0),
        (sizes * rates * np.sin(phases)).sum(0),
        (sizes * rates**2 * np.cos(phases)).sum(0),
    )


def baseline(kind: str, gains: Array, plant: Plant, seed: int) -> Array:
    """The errors (STEPS, 6). Gains (3, 6) are per unit of inertia."""
    plant.reset()
    body, (q_ref, v_ref, a_ref) = RigidBody(plant.robot), reference(plant.q.copy(), seed)
    inertia, integral, errors = body.mass_matrix(plant.q).diagonal(), np.zeros(6), []
    for k in range(STEPS):
        q, v = plant.measure()
        integral += DT * (q_ref[k] - q)
        feedback = (gains * [q_ref[k] - q, v_ref[k] - v, integral]).sum(0)
        if kind == "PID + gravity":
            effort = body.torque(q, 0 * v, 0 * v) + inertia * feedback
        else:
            effort = body.torque(q, v, 0.5 * (a_ref[k] + a_ref[k + 1]) + feedback)
        plant.advance(effort, DT)
        errors.append(plant.q - q_ref[k + 1])
    return np.array(errors)


def tuned_gains(kind: str) -> Array:
    rng, plants = np.random.default_rng(0), [rig_and_plant("puma560", s)[1] for s in range(3)]

    def squared(gains: Array) -> Array:
        return np.mean(
            [baseline(kind, gains, p, s) ** 2 for s, p in enumerate(plants)], axis=(0, 1)
        )

    gains = np.outer([900.0, 45.0, 5000.0], np.ones(6))
    best = squared(gains)
    for k in range(TUNING_ROUNDS):
        trial = gains * np.exp(rng.normal(0, 0.4 * (1.2 - k / TUNING_ROUNDS), gains.shape))
        merged = np.where(squared(trial) < best, trial, gains)
        if (merged != gains).any() and (score := squared(merged)).sum() < best.sum():
            gains, best = merged, score
    return gains


def run_baseline(kind: str, gains: Array, seed: int) -> Array:
    return baseline(kind, gains, rig_and_plant("puma560", seed)[1], seed)


def run_ours(learning: bool, seed: int) -> Array:
    controller, plant = rig_and_plant("puma560", seed, learning=learning)
    plant.reset()
    probe(controller, plant)
    q_ref, v_ref, _ = reference(plant.q.copy(), seed)
    controller.set_trajectory(TIMES, q_ref, v_ref)
    errors = []
    for k in range(STEPS):
        plant.advance(controller.step(TIMES[k], *plant.measure()), DT)
        errors.append(plant.q - q_ref[k + 1])
    return np.array(errors)


kinds = ["PID + gravity", "computed torque"]
runs = {
    **{
        kind: functools.partial(run_baseline, kind, gains)
        for kind, gains in zip(kinds, in_parallel(tuned_gains, kinds), strict=True)
    },
    "ours, `urdf`": functools.partial(run_ours, True),
    "ours, learning off": functools.partial(run_ours, False),
}
header("controller", "all 8 s (mrad)", "first second", "from 2 s on", "worst seed")
for name, run in runs.items():
    squares = np.square(1e3 * np.array(in_parallel(run, SEEDS))).mean(axis=2)
    whole, first, late = (
        np.sqrt(part.mean(axis=1)) for part in (squares, squares[:, :50], squares[:, 100:])
    )
    row(name, np.median(whole), np.median(first), np.median(late), whole.max())
