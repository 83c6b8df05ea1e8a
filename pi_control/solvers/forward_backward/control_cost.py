"""The control cost that adapts to the model's uncertainty: R = λ (B⁺ Σ_f B⁺ᵀ)⁻¹.

It weighs the correction δu, so it damps each sweep and does not move the optimum. As printed it
is orders above the cost's own curvature, and unbounded: it would freeze a well-learned controller
and let an ignorant one leap. So, in units of full effort, it is scaled and bounded:

    R = low + high · λ (B⁺ Σ_f B⁺ᵀ + λ I)⁻¹
"""

from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.linalg import invert, multiply, multiply_transposed, split
from pi_control.numerics.simd import stack_matrix


@kernel
def adapt_control_cost(
    jacobians: Array,
    model_errors: Array,
    max_effort: Array,
    temperature: float,
    bounds: tuple[float, float],
    out: Array,
) -> None:
    """Fill `out` (H, m, m). `model_errors` (H, n, n) is Σ_f."""
    m, n = len(max_effort), model_errors.shape[1]
    gain, inverse, product = stack_matrix(m, n), stack_matrix(m, n), stack_matrix(m, n)
    by_effort = split(jacobians, n)[2]
    for k in range(len(out)):
        matrix = out[k]
        for i in range(m):
            for j in range(n):
                gain[i, j] = by_effort[k, j, i] * max_effort[i]
        multiply_transposed(gain, gain, matrix)
        for i in range(m):
            matrix[i, i] += 1e-9  # a model that has seen no effort has G = 0
        invert(matrix)
        multiply(matrix, gain, inverse)
        multiply(inverse, model_errors[k], product)
        multiply_transposed(product, inverse, matrix)
        for i in range(m):
            matrix[i, i] += temperature
        invert(matrix)
        for i in range(m):
            for j in range(m):
                matrix[i, j] = bounds[1] * temperature * matrix[i, j] + bounds[0] * (i == j)
                matrix[i, j] /= max_effort[i] * max_effort[j]
