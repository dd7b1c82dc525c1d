"""Rules that simplify arithmetic, comparisons and switches as terms are made.

Negation is multiplication by -1, and a constant factor or summand always comes first.
"""

import math

import numpy as np

from pbf.backend.ir.arrays import MOVES, moved, reduce
from pbf.backend.ir.terms import BOOL, FLOAT, POINTS, Term, apply, broadcast, rule, switch

_DEPTH = 8
_UNIT = frozenset({"sigmoid", "ndtr"})
_NONNEGATIVE = _UNIT | {"exp", "softplus", "square", "sqrt", "abs"}
_KEEP_SIGN = MOVES | {"add", "mul", "div", "sum"}
_COSTLY = frozenset({"softplus", "log_ndtr", "log", "exp", "sigmoid", "ndtr", "square"})


def split(x: Term) -> tuple[float, Term]:
    """`x` as a number times a term."""
    if x.op == "mul" and x.args[0].scalar is not None:
        return x.args[0].scalar, x.args[1]
    return 1, x


def is_nonnegative(x: Term, depth: int = _DEPTH) -> bool:
    """Whether `x` is sure never to be negative."""
    if x.known:
        return bool((x.value >= 0).all())
    if x.op in _KEEP_SIGN and depth:
        parts = moved(x) if x.op in MOVES else x.args
        return all(is_nonnegative(part, depth - 1) for part in parts)
    return x.op in _NONNEGATIVE or is_probability(x, depth)


def is_probability(x: Term, depth: int = _DEPTH) -> bool:
    """Whether `x` is sure to lie between 0 and 1."""
    if x.known:
        return bool(((x.value >= 0) & (x.value <= 1)).all())
    if x.op in MOVES and depth:
        return all(is_probability(part, depth - 1) for part in moved(x))
    factor, rest = split(x)
    if (factor, rest.op) in ((1, "exp"), (-1, "expm1")) and depth:
        sign, size = split(rest.args[0])
        return sign < 0 and is_nonnegative(size, depth - 1)
    return x.op in _UNIT


def _is_power_of_two(number: float) -> bool:
    return abs(math.frexp(number)[0]) == 0.5


@rule("add")
def _add(x: Term, y: Term) -> Term | None:
    if x.scalar == 0:
        return y
    if x is y:
        return x * 2
    if split(y)[0] == -1:
        return x - split(y)[1]
    return None


@rule("sub")
def _sub(x: Term, y: Term) -> Term | None:
    if y.scalar == 0:
        return x
    if x.scalar == 0:
        return -y
    return x + split(y)[1] if split(y)[0] == -1 else None


@rule("mul")
def _mul(x: Term, y: Term) -> Term | None:
    if x.dtype == BOOL:
        return x & y
    if x.scalar == 1:
        return y
    if y.scalar == 1:
        return x
    factor, rest = split(y)
    # Only exact regroupings: a rounding error could change a later floor or comparison.
    if x.scalar is not None and factor != 1:
        return (
            rest * (x.scalar * factor) if any(map(_is_power_of_two, (x.scalar, factor))) else None
        )
    return apply("square", x) if x is y else None


@rule("div")
def _div(x: Term, y: Term) -> Term | None:
    if y.scalar is not None and _is_power_of_two(y.scalar):
        return x * (1 / y.scalar)
    if y.op == "div" and y.args[0].scalar == 1:
        return x * y.args[1]
    return None


@rule("chain")
def _chain(cotangent: Term, slope: Term) -> Term | None:
    if cotangent.scalar == 0:
        return cotangent
    plain = cotangent.scalar is not None or (slope.known and np.isfinite(slope.value).all())
    return cotangent * slope if plain else None


@rule("pow")
def _pow(x: Term, power: Term) -> Term | None:
    if power.scalar == 1:
        return x
    if power.scalar == 2:
        return apply("square", x)
    if x.dtype == FLOAT and power.scalar in (0.5, -1, -2):
        return apply("sqrt", x) if power.scalar > 0 else 1 / apply("pow", x, -power)
    return None


@rule("and")
def _and(x: Term, y: Term) -> Term | None:
    return _logical(x, y, neutral=True)


@rule("or")
def _or(x: Term, y: Term) -> Term | None:
    return _logical(x, y, neutral=False)


def _logical(x: Term, y: Term, neutral: bool) -> Term | None:
    if x.dtype == BOOL:
        for one, other in ((x, y), (y, x)):
            if one.scalar is not None:
                return other if one.scalar == neutral else one
    return x if x is y else None


def unproven(check: Term) -> Term:
    """A parameter check without the parts that only NaN can fail, such as `exp(x) >= 0`."""
    match check.op, check.args:
        case "and", (x, y) if check.dtype == BOOL:
            return unproven(x) & unproven(y)
        case "all", (x,):
            return reduce("all", unproven(x), check.params)
        case "broadcast", (x,):
            return broadcast(unproven(x), check.shape)
        case "ge", (x, bound) if bound.scalar == 0 and is_nonnegative(x):
            return broadcast(x.graph.constant(True), check.shape)
        case "le", (x, bound) if bound.scalar == 1 and is_probability(x):
            return broadcast(x.graph.constant(True), check.shape)
    return check


@rule("abs")
def _magnitude(x: Term) -> Term | None:
    return apply("abs", x.args[0]) * x.args[1] if _is_signed_exp(x) else None


@rule("sign")
def _sign(x: Term) -> Term | None:
    return apply("sign", x.args[0]) if _is_signed_exp(x) else None


def _is_signed_exp(x: Term) -> bool:
    return x.op == "mul" and x.args[1].op == "exp"


@rule("switch")
def _decided(condition: Term, yes: Term, no: Term) -> Term | None:
    if condition.scalar is not None:
        return yes if condition.scalar else no
    return yes if yes is no or (yes.scalar is not None and yes.scalar == no.scalar) else None


@rule("switch")
def _by_sign(condition: Term, yes: Term, no: Term) -> Term | None:
    """A choice by the sign of `x` that only takes its magnitude, or gives that its sign back."""
    (first, y), (second, other) = split(yes), split(no)
    if condition.op != "lt" or condition.args[1].scalar != 0 or y is not other or first != -second:
        return None
    if y is condition.args[0]:
        return apply("abs", y) * second
    return y.args[0] * second if y.op == "abs" and y.args[0] is condition.args[0] else None


@rule("switch")
def _one_branch(condition: Term, yes: Term, no: Term) -> Term | None:
    """Choose the argument and not the result, when both branches do the same to it."""
    (first, x), (second, y) = split(yes), split(no)
    if x.known or y.known:
        return None
    if x is y:
        return switch(condition, first, second) * x
    if first == second and x.op == y.op and x.op in _COSTLY:
        return apply(x.op, switch(condition, x.args[0], y.args[0])) * first
    return None


@rule("switch")
def _hope(condition: Term, yes: Term, no: Term) -> Term | None:
    """Leave out a branch that guards against an edge, such as a rate of exactly zero."""
    graph = condition.graph
    edge = _edge(condition) if graph.hopeful and no.size > 1 else None
    if edge is None:
        return None
    if edge.args[1].scalar == -np.inf and _is_polynomial(edge.args[0]):
        graph.trusting = True  # Only overflow gets there, and the guard is then against NaN.
    else:
        graph.doubts[edge] = reduce("any", edge)
    return no


def _is_polynomial(x: Term, depth: int = _DEPTH) -> bool:
    """Whether `x` is made of parameters and finite constants by sums and products alone."""
    if x.known:
        return bool(np.isfinite(x.value).all())
    if x.op == "input":
        return bool(x.batch & POINTS)
    linear = x.op in MOVES or x.op in ("add", "sub", "mul", "mix")
    return linear and depth > 0 and all(_is_polynomial(arg, depth - 1) for arg in x.args)


def _edge(condition: Term) -> Term | None:
    """A rarely true condition that `condition` implies."""
    if condition.op == "and":
        return next(filter(None, map(_edge, condition.args)), None)
    if condition.op in ("eq", "gt") and condition.batch & POINTS:
        x, bound = condition.args
        if x.dtype == FLOAT and bound.scalar is not None:
            far = bound.scalar >= 1e9 if condition.op == "gt" else bound.scalar in (0, -np.inf)
            return condition if far else None
    return None
