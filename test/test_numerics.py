import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from pi_control.numerics import linalg, symmetric
from pi_control.numerics.compiled import Array, kernel
from pi_control.numerics.structs import Struct

SIZES = [1, 2, 5, 6, 7, 8, 9, 13, 16, 17, 33]


def fenced(values):
    """A copy between NaNs, which show a read or a write past either end."""
    room = np.full(values.size + 32, np.nan)
    room[16:-16] = values.ravel()
    return room[16:-16].reshape(values.shape)


def positive(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T + np.eye(size)


def test_products_of_any_shape_match_numpy_and_stay_inside():
    rng = np.random.default_rng(0)
    for rows, inner, columns in rng.choice(SIZES, (200, 3)):
        shapes = (rows, inner), (inner, columns), (rows, columns), (rows, rows)
        a, b, out, square = (fenced(rng.normal(size=shape)) for shape in shapes)
        linalg.multiply(a, b, out)
        linalg.add_product(2.0, a, b, out)
        linalg.add_transposed_product(fenced(a.T), b, out)
        linalg.add_rows(a[0], b, out[0], inner)
        np.testing.assert_allclose(out, np.diag([5] + [4] * (rows - 1)) @ a @ b, atol=1e-11)
        linalg.multiply_transposed(a, a, square)
        linalg.add_gram(a, square)
        np.testing.assert_allclose(square, 2 * a @ a.T, atol=1e-11)
        assert np.isnan(out.base).sum() == np.isnan(square.base).sum() == 32


@pytest.mark.parametrize("size", SIZES)
def test_factors_match_numpy(size):
    matrix = positive(np.random.default_rng(size), size)
    inverse, whitening, diagonal, vectors = (fenced(matrix) for _ in range(4))
    assert linalg.invert(inverse) == pytest.approx(np.linalg.det(matrix))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-12)
    assert np.isnan(linalg.invert(-matrix))
    symmetric.whiten(whitening)
    np.testing.assert_allclose(whitening, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-12)
    symmetric.diagonalise(diagonal, vectors)
    values = np.linalg.eigvalsh(matrix)
    np.testing.assert_allclose(np.sort(diagonal.diagonal()), values)
    np.testing.assert_allclose(vectors.T * diagonal.diagonal() @ vectors, matrix, atol=1e-6)
    assert symmetric.is_positive(matrix, 1.0, -0.99 * values[0])
    assert not symmetric.is_positive(matrix, 1.0, -1.01 * values[0])


def test_the_exponential_matches_numpy():
    exponents = np.append(np.random.default_rng(5).uniform(-40, 0, 2001), [0.0, -40.0, np.nan])
    powers = fenced(exponents)
    linalg.exponentiate(powers, len(powers), 1.0)
    np.testing.assert_allclose(powers, np.exp(exponents), rtol=2e-13)


@dataclass(frozen=True)
class Inner(Struct):
    cells: Array


@dataclass(frozen=True)
class Outer(Struct):
    inner: Inner
    index: Array
    doubles: bool


@kernel
def bump(outer):
    outer.inner.cells[outer.index[0], 1, 2] += 2.0 if outer.doubles else 1.0


def test_a_copy_of_a_struct_has_its_own_arrays():
    first = Outer(Inner(np.zeros((4, 2, 3))), np.array([3]), True)
    structs = [first, copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    for struct in structs:
        bump(struct)
    assert (
        [s.inner.cells[3, 1, 2] for s in structs]
        == [2.0] * 3
        == [s.inner.cells.sum() for s in structs]
    )
