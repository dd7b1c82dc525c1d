"""Rules that keep logarithms of tiny probabilities, and their complements, accurate.

The logarithm is pushed inward until it meets the exponential or the link function that would have
underflowed. Gradients are taken after these rules, and so are as accurate.
"""

import math

import numpy as np

from pbf.backend.ir.algebra import is_nonnegative, is_probability, split
from pbf.backend.ir.arrays import MOVES, move_through, moved, reduce
from pbf.backend.ir.kernels import LOG_HALF
from pbf.backend.ir.terms import Term, apply, rule, switch

_DEPTH = 12
_LINKS = frozenset({"sigmoid", "ndtr"})


def log(x: Term) -> Term:
    return apply("log", x)


def erfc(x: Term) -> Term:
    """The complementary error function, in terms of the normal distribution function."""
    if x.op == "div" and x.args[1].scalar:
        factor, x = 1 / x.args[1].scalar, x.args[0]
    else:
        factor, x = split(x)
    scale = -math.sqrt(2) * factor
    if math.isclose(abs(scale), 1, rel_tol=2e-8):  # The root of 2 may be in single precision.
        scale = round(scale)
    return apply("ndtr", x * scale) * 2


def has_tail(x: Term, depth: int = _DEPTH) -> bool:
    """Whether `x` may underflow or overflow although its logarithm can be had."""
    if x.op == "exp" or x.op in _LINKS or _is_one_minus_exp(x):
        return True
    if not depth:
        return False
    if x.op in MOVES:
        return any(has_tail(part, depth - 1) for part in moved(x))
    if x.op == "switch":
        return any(has_tail(branch, depth - 1) for branch in x.args[1:])
    if x.op == "sub":
        possible = all(map(is_probability, x.args))
    elif x.op in ("mul", "div"):
        possible = any(map(is_nonnegative, x.args))
    else:
        possible = x.op in ("add", "sum", "sqrt", "square") and all(map(is_nonnegative, x.args))
    return possible and any(has_tail(arg, depth - 1) for arg in x.args)


def _is_one_minus_exp(x: Term) -> bool:
    factor, rest = split(x)
    return factor == -1 and rest.op == "expm1"


@rule("log")
def _log(x: Term) -> Term | None:
    if x.op == "sqrt":
        return log(x.args[0]) * 0.5
    if x.op in ("add", "sub") and x.args[0].scalar == 1 and not has_tail(x):
        return apply("log1p", x.args[1] if x.op == "add" else -x.args[1])
    if x.op == "div" and x.args[0].scalar == 1:
        return -log(x.args[1])
    if not has_tail(x):
        return None
    if x.op in MOVES:
        return move_through(x, log)
    if _is_one_minus_exp(x):
        return apply("log1mexp", x.args[1].args[0])
    first, last = x.args[0], x.args[-1]
    match x.op:
        case "exp":
            return first
        case "sigmoid":
            return -apply("softplus", -first)
        case "ndtr":
            return apply("log_ndtr", first)
        case "switch":
            return switch(first, log(x.args[1]), log(last))
        case "square":
            return log(first) * 2
        case "mul":
            return log(first) + log(last)
        case "div":
            return log(first) - log(last)
        case "add":
            return apply("logaddexp", log(first), log(last))
        case "sum":
            return reduce("logsumexp", log(first), x.params)
        case _:
            return _log_difference(first, last)


def _log_difference(high: Term, low: Term) -> Term:
    """log(high - low) for probabilities, through their complements when both are near 1."""
    upper = apply("gt", log(low), LOG_HALF)
    larger = switch(upper, _log_complement(low), log(high))
    gap = switch(upper, _log_complement(high), log(low)) - larger
    # Where the plain difference is not negative, its logarithm must not be NaN.
    empty = apply("ge", high, low) & ~apply("lt", gap, 0)
    return switch(empty, -np.inf, larger + apply("log1mexp", gap))


def _log_complement(x: Term) -> Term:
    """log(1 - x), without coming back to `_log_difference` where 1 - x has no simpler form."""
    return apply("log1mexp", log(x)) if (1 - x).op == "sub" else log(1 - x)


@rule("log1p")
def _log1p(x: Term) -> Term | None:
    factor, rest = split(x)
    if factor < 0 and (complement := _complement(x.graph.constant(1.0), -x)) is not None:
        return log(complement)
    if rest.op == "expm1" and factor == 1:
        return rest.args[0]
    return apply("softplus", log(x)) if has_tail(x) and is_nonnegative(x) else None


@rule("logaddexp")
def _logaddexp(x: Term, y: Term) -> Term | None:
    if x.scalar == 0 or y.scalar == 0:
        return apply("softplus", y if x.scalar == 0 else x)
    return None


@rule("log1mexp")
def _log1mexp(x: Term) -> Term | None:
    factor, rest = split(x)
    if x.op == "switch" and any(arg.known for arg in x.args[1:]):
        return switch(x.args[0], *(apply("log1mexp", arg) for arg in x.args[1:]))
    match factor, rest.op:
        case 1, "log1mexp":
            return rest.args[0]
        case 1, "log_ndtr":
            return apply("log_ndtr", -rest.args[0])
        case 1, "log_gumbel_cdf":
            return -apply("exp", rest.args[0])
        case -1, "softplus":
            return -apply("softplus", -rest.args[0])
        case -1, "exp":
            return apply("log_gumbel_cdf", rest.args[0])
    return None


@rule("sub")
def _complement(one: Term, x: Term) -> Term | None:
    if one.scalar != 1:
        return None
    if x.op in _LINKS:
        return apply(x.op, -x.args[0])
    if x.op == "exp":
        return -apply("expm1", x.args[0])
    if _is_one_minus_exp(x):
        return apply("exp", x.args[1].args[0])
    if x.op == "sub" and x.args[0].scalar == 1:
        return x.args[1]
    if x.op == "div" and x.args[1].op == "add" and x.args[0] in x.args[1].args:
        first, second = x.args[1].args
        return (second if first is x.args[0] else first) / x.args[1]
    if x.op == "switch" and has_tail(x):
        return switch(x.args[0], 1 - x.args[1], 1 - x.args[2])
    if x.op in MOVES and has_tail(x):
        return move_through(x, lambda part: 1 - part)
    return None


@rule("add")
def _one_plus_erf(x: Term, y: Term) -> Term | None:
    factor, rest = split(y)
    if rest.op == "erf" and x.scalar in (factor, -factor):
        return erfc(rest.args[0] * (-factor / x.scalar)) * x
    return None


@rule("sub")
def _one_minus_erf(x: Term, y: Term) -> Term | None:
    return _one_plus_erf(x, -y) if split(y)[1].op == "erf" else None


@rule("sub")
def _normal_tail(x: Term, y: Term) -> Term | None:
    """log(erfcx(z / sqrt(2)) / 2) - z**2 / 2, which is how a graph has to write `log_ndtr`."""
    if x.op != "log":
        return None
    (half, scaled), (other_half, square) = split(x.args[0]), split(y)
    if (half, scaled.op, other_half, square.op) != (0.5, "erfcx", 0.5, "square"):
        return None
    tail, z = erfc(scaled.args[0]) * 0.5, square.args[0]
    return log(tail) if tail.op == "ndtr" and tail.args[0] in (z, -z) else None


@rule("lt")
def _below_median(x: Term, bound: Term) -> Term | None:
    if bound.scalar != LOG_HALF:
        return None
    if x.op == "switch" and x.args[1].op == "log_ndtr" and x.args[2].scalar == -np.inf:
        return ~x.args[0] | apply("lt", x.args[1], bound)
    return apply("lt", x.args[0], 0) if x.op == "log_ndtr" else None


@rule("div")
def _logistic(x: Term, y: Term) -> Term | None:
    if y.op == "add" and y.args[0].scalar == 1 and y.args[1].op == "exp":
        power = y.args[1]
        if x is power:
            return apply("sigmoid", power.args[0])
        return x * apply("sigmoid", -power.args[0])
    return None


@rule("eq")
def _is_zero(x: Term, zero: Term) -> Term | None:
    """An underflow is not a zero: PyMC guards its logarithms with this comparison."""
    if zero.scalar == 0 and x.op != "sub" and has_tail(x) and is_nonnegative(x):
        return apply("eq", log(x), -np.inf)
    return None
