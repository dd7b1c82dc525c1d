"""Matrix products and sums of products, through BLAS where all points share one factor."""

import math
from functools import partial

import numpy as np

# numpy.linalg's public functions raise for a whole stack when one matrix fails; these give it NaN.
from numpy.linalg import _umath_linalg as lapack  # type: ignore[attr-defined]

from pbf.backend.ir.arrays import reduce, reshape, sparse_product, transpose
from pbf.backend.ir.terms import FLOAT, POINTS, Term, broadcast, common_shape

Array = np.ndarray


def batch_first(x: Array) -> Array:
    return x.transpose(-2, -1, *range(x.ndim - 2))


def batch_last(x: Array) -> Array:
    return x.transpose(*range(2, x.ndim), 0, 1)


def swap(x: Term) -> Term:
    """Transpose the last two core axes."""
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def matmul(x: Term, y: Term) -> Term:
    """The product of two matrices, or of two stacks with equally many axes."""
    stack = common_shape([x.shape[:-2], y.shape[:-2]])
    shape = (*stack, x.shape[-2], y.shape[-1])
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"Matrices of shapes {x.shape} and {y.shape} cannot be multiplied.")
    if math.prod(y.shape[:-2]) == 1:
        rows = reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
        y = reshape(y, y.shape[-2:])
        if not x.batch & POINTS:
            return reshape(mix(rows, y), shape)
        if not y.batch & POINTS:
            return reshape(swap(mix(swap(y), swap(rows))), shape)
    else:
        rows = x
    return reshape(x.graph.make("matmul", _matmul, [rows, y]), shape)


def _matmul(x: Array, y: Array) -> Array:
    if x.shape[-3] * x.shape[-4] * y.shape[-3] <= 256:
        return np.einsum("...ijpk,...jlpk->...ilpk", x, y)
    left, right = np.ascontiguousarray(batch_first(x)), np.ascontiguousarray(batch_first(y))
    return batch_last(left @ right)


def mix(design: Term, y: Term) -> Term:
    """A matrix that all points of a problem share, times a vector or matrix."""
    if y.shape[1:] == (1,):
        return reshape(mix(design, reshape(y, y.shape[:1])), (design.shape[0], 1))
    return design.graph.make("mix", _mix, [design, y], None, design.shape[:1] + y.shape[1:])


def _mix(design: Array, y: Array) -> Array:
    if design.shape[2] == 1:
        shape = y.shape[1:]
        product = design[:, :, 0, 0].dot(y.reshape(len(y), math.prod(shape)))
        return product.reshape(len(design), *shape)
    problems = design.shape[2]
    product = np.empty((len(design), *y.shape[1:-2], problems, y.shape[-1]), y.dtype)
    left = np.ascontiguousarray(design[..., 0].transpose(2, 0, 1))
    axes = (*range(1, y.ndim - 1), 0, y.ndim - 1)
    np.matmul(left, y.transpose(axes), out=product.transpose(axes))
    return product


def project(design: Term, y: Term) -> Term:
    """`mix` by the transposed design: a sum over the rows of both."""
    shape = design.shape[1:] + y.shape[1:]
    return design.graph.make(
        "project", lambda d, a: _mix(d.swapaxes(0, 1), a), [design, y], None, shape
    )


def inner(x: Term, y: Term, axes: tuple[int, ...]) -> Term:
    """The sum of `x * y` over `axes`, without forming the product."""
    shape = common_shape([x.shape, y.shape])
    if axes != (0,) or len(shape) != 1 or x.dtype != FLOAT or x.shape != y.shape:
        return reduce("sum", x * y, axes)
    if not y.batch & POINTS:
        x, y = y, x
    return x.graph.make("inner", _inner, [broadcast(x, shape), y], None, ())


def _inner(x: Array, y: Array) -> Array:
    if x.shape[1:] == (1, 1):
        return x[:, 0, 0].dot(y.reshape(len(y), y.shape[1] * y.shape[2])).reshape(y.shape[1:])
    # One dot product a point is the quicker while they are few, or their rows adjacent.
    if y.size < 1024 or (len(y) > 64 and x.strides[0] == y.strides[0] == y.itemsize):
        return np.vecdot(x, y, axis=0)  # type: ignore[call-overload]
    return np.einsum("ipk,ipk->pk", x, y)


def sparse_mix(matrix: Term, y: Term) -> Term:
    """A constant sparse matrix times a vector or matrix."""
    content = matrix.value[0, 0]
    shape = content.shape[:1] + y.shape[1:]
    return y.graph.make("sparse_mix", partial(sparse_product, content), [y], matrix, shape)


def determinant(x: Term) -> tuple[Term, Term]:
    """The sign and the log magnitude of determinants, which would often underflow themselves."""

    def part(op: str, i: int) -> Term:
        return x.graph.make(op, lambda a: batch_last(lapack.slogdet(batch_first(a))[i]), [x])

    return part("determinant_sign", 0), part("log_determinant", 1)


def inverse(x: Term) -> Term:
    return x.graph.make("inverse", lambda a: batch_last(lapack.inv(batch_first(a))), [x])
