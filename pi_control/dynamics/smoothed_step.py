"""Joint stops, and a linearisation of them and of friction by analytic smoothing.

Both hold a joint's next speed where it would otherwise follow the free speed f, the one that it
would have without them. Exactly, they hold all of a change in f or none of it. With Gaussian noise
on f they hold a share, which begins to grow before the joint sticks or strikes. Only the Jacobian
is smoothed; the motion is exact.
"""

from pi_control.dynamics.basis import FRICTION_SPEED
from pi_control.dynamics.transition import Transition
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import add_scaled, clip, copy_vector, split
from pi_control.smoothing.analytic import gaussian_clip, gaussian_step


@kernel
def _hold(step: Transition, j: int, share: float, by_q: float, by_v: float, dt: float) -> None:
    """Let a torque on joint j take `share` of the change in f + by_q · q - (1 - by_v) · v."""
    n, inverse_mass = len(step.acceleration), step.inverse_mass
    slope, row = step.torque_jacobian[0], step.by_joint[0]
    copy_vector(step.jacobian[j], slope)
    copy_vector(inverse_mass[j], row)
    slope[j] += by_q / dt
    slope[n + j] += by_v / dt
    for i in range(n):
        factor = -share * inverse_mass[i, j] / row[j]
        add_scaled(factor, slope, step.jacobian[i], len(slope))
        add_scaled(factor, row, inverse_mass[i], n)


@kernel
def smooth(step: Transition, smoothing: Array, dt: float) -> None:
    """After a `solve` that took every joint as free. `smoothing` (n, 3) is: low, high, σ of f."""
    n, a, inverse_mass = len(step.acceleration), step.acceleration, step.inverse_mass
    positions, speeds, _ = split(step.point, n)
    rigid, friction = len(step.basis.rigid_columns), step.by_joint[1]
    for j in range(n):
        low, high, sigma = smoothing[j, 0], smoothing[j, 1], smoothing[j, 2]
        q, v, own = positions[j], speeds[j], inverse_mass[j, j]
        speed, braking = v + dt * a[j], dt * own * step.weights[rigid + j]
        grip = FRICTION_SPEED + braking
        stuck = gaussian_clip(speed + dt * own * friction[j], -grip, grip, sigma)[1]
        stuck *= braking / grip

        # The next speeds from which one more step can end at rest on a stop. It never rebounds.
        least, most = min((low - q) / dt - 0.5 * v, 0.0), max((high - q) / dt - 0.5 * v, 0.0)
        impact = (clip(speed, least, most) - speed) / (dt * own)
        for i in range(n):
            a[i] += inverse_mass[i, j] * impact
        upper = speed - most > least - speed
        struck = gaussian_step(speed - most if upper else least - speed, sigma)[0]
        arriving = (most if upper else least) != 0.0
        _hold(step, j, stuck, 0.0, 1.0, dt)
        _hold(step, j, min(struck, 0.999), arriving / dt, 1.0 + 0.5 * arriving, dt)
