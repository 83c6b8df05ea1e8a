"""The three estimators on a contact force that rises from 0 to 1, ever more stiffly, to a step."""

import numpy as np
from drawing import panels, save

from pi_control.numerics.compiled import Array
from pi_control.smoothing import smoothed_gradient
from pi_control.smoothing.analytic import gaussian_clip, gaussian_step

SIGMA, SAMPLES, REPEATS, ORDERS = 1.0, 1000, 200, ("first", "zeroth", "alpha")
rng = np.random.default_rng(1000)


def errors(stiffness: float, order: str) -> Array:
    """Of repeated estimates at x = 0, as shares of the true gradient."""

    def force(x: Array) -> Array:
        return np.clip(0.5 + stiffness * x[:, 0], 0.0, 1.0)

    def slope(x: Array) -> Array:
        return np.where(np.abs(x) < 0.5 / stiffness, stiffness, 0.0)

    truth = gaussian_step(0.0, SIGMA)[1]
    if stiffness < np.inf:
        truth = stiffness * gaussian_clip(0.5, 0.0, 1.0, stiffness * SIGMA)[1]
    estimates = [
        smoothed_gradient(force, [0.0], SIGMA, samples=SAMPLES, order=order, grad=slope, rng=rng)
        for _ in range(REPEATS)
    ]
    return np.ravel(estimates) / truth - 1.0


stiffnesses = [0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, np.inf]
results = {order: np.array([errors(k, order) for k in stiffnesses]) for order in ORDERS}
figure, (left, right) = panels(2)
for order, rows in results.items():
    for name, row in ("soft (0.3)", rows[1]), ("stiff (100)", rows[6]), ("step", rows[-1]):
        print(f"{order:7}{name:12} bias {row.mean():7.1%}   standard deviation {row.std():6.1%}")
    left.hist(rows[-1], np.linspace(-1.05, 0.15, 60), alpha=0.7, label=order)
    right.loglog(stiffnesses[:-1], np.sqrt(np.mean(rows[:-1] ** 2, axis=1)), ".-")
left.set(title="On a step", xlabel="relative error", ylabel="estimates")
right.set(title="Under contact", xlabel="stiffness times σ", ylabel="RMS relative error")
left.legend()
save(figure, "estimators")
