import numpy as np
import pytest

from mimo.detection import algebra
from mimo.kernels.hermitian import powers
from mimo.kernels.mixing import add_weighted, autoregress, mix
from mimo.kernels.transposition import batch_first, pick
from mimo.link.channels.kronecker import correlation_root
from mimo.link.sampler import as_real

each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_size = pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 5), (9, 4), (35, 10)])


def normal(dtype, *shape):
    return np.random.default_rng(shape).normal(size=(*shape, 45)).astype(dtype)


@each_size
def test_products_round_as_in_the_real_model(rows, columns):
    """The stored counts of most detectors rest on that."""
    h, x, y = (normal(float, *shape) for shape in [(rows, columns, 2), [2 * columns], [2 * rows]])
    real = as_real(h)
    assert np.array_equal(as_real(algebra.gram(h)), algebra.gram(real, paired=True))
    assert np.array_equal(algebra.multiply(h, x), algebra.multiply(real, x))
    assert np.array_equal(*(algebra.multiply(each, y, transposed=True) for each in (h, real)))
    np.testing.assert_allclose(powers(h).repeat(2, 0), algebra.diagonal(algebra.gram(h)))


@pytest.mark.parametrize("size", [1, 5, 35])
def test_a_triangular_factor_has_one_gram_in_either_form(size):
    h = normal(float, size, size, 2) * np.triu(np.ones((size, size)))[..., None, None]
    assert np.array_equal(algebra.complex_gram(as_real(h)), algebra.gram(h))


@each_precision
@each_size
def test_solve_equals_lapack(rows, columns, dtype):
    gram, target = algebra.gram(normal(dtype, rows, columns, 2)), normal(dtype, 2 * columns)
    loading = (0.5 + normal(dtype, columns) ** 2).repeat(2, 0)
    matrix = np.moveaxis(as_real(gram), -1, 0).astype(float)
    inverse = np.linalg.inv(matrix + loading.T[..., None] * np.eye(2 * columns))
    diagonals = np.einsum("bii->ib", inverse), np.einsum("bii->ib", inverse @ matrix)
    expected = np.einsum("bij,jb->ib", inverse, target), *diagonals
    found = algebra.solve(gram, loading, target)
    np.testing.assert_allclose(found, expected, atol=200 * np.finfo(dtype).eps)


@each_precision
@pytest.mark.parametrize("shape", [(1,), (32, 2), (7, 5, 2)])
def test_transposing_moves_every_entry(shape, dtype):
    values, factors = normal(dtype, *shape), np.arange(45.0)
    turned = np.ascontiguousarray(np.moveaxis(values, -1, 0))
    assert np.array_equal(batch_first(values, factors), np.moveaxis(values * factors, -1, 0))
    indices = np.random.default_rng(0).integers(45, size=(3, 7))
    picked = pick(turned, indices, 0.3)
    assert (picked.flags.c_contiguous, picked.dtype) == (True, dtype)
    assert np.array_equal(picked, values[..., indices] * 0.3)


@each_precision
@pytest.mark.parametrize("size", [1, 4, 7])
def test_mixing_is_a_matrix_product(size, dtype):
    matrix, values = normal(dtype, size, 1)[:, 0, :size], normal(dtype, size)
    np.testing.assert_allclose(mix(matrix, values), matrix @ values, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.999])
@pytest.mark.parametrize("size", [1, 4, 33])
def test_the_recursion_is_the_rounded_product_with_the_root(size, correlation):
    values, gains = normal(np.float32, 3, size), np.array([1, -2, 0.3])
    product = correlation_root(correlation, size) @ (gains[:, None, None] * values)
    assert np.array_equal(autoregress(values, gains, correlation), product.astype(np.float32))


@each_precision
def test_a_weight_is_one_number_or_one_for_each_frame(dtype):
    values, others, weights = normal(dtype, 3, 2), normal(np.float32, 6), normal(float)
    others = others.reshape(values.shape)
    found = add_weighted(0.3, values, weights, others)
    assert found.dtype == dtype
    expected = 0.3 * values + weights * others
    np.testing.assert_allclose(found, expected, atol=10 * np.finfo(dtype).eps)
