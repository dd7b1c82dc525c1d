"""A plan for each way in which the data settle the graph's switches.

A density guards against values outside its support, and a censored one has a branch for each kind
of observation. In most calls all the data fall on one side, and the other branch need not exist.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from pytensor.graph.basic import Variable

from pbf.backend.ir.arrays import reduce
from pbf.backend.ir.kernels import PREDICATES
from pbf.backend.ir.sums import shorten
from pbf.backend.ir.terms import FLOAT, POINTS, Graph, Term, apply, broadcast, compact, ordered
from pbf.backend.lowering.walk import Lowering
from pbf.backend.runtime.plan import Plan
from pbf.backend.runtime.program import Program

_MOST_VARIANTS = 32
_CHEAP = frozenset({"input", "float64", "int64", "broadcast", "reshape", *PREDICATES})


class Variants:
    """The plans of `outputs` for one layout of the inputs.

    A plan's last result says where the others are sure. `start` gives a fresh lowering and the
    terms of its inputs.
    """

    def __init__(
        self, start: Callable[[], tuple[Lowering, list[Term]]], outputs: Sequence[Variable]
    ) -> None:
        self._start, self._outputs = start, outputs
        lowering, inputs = start()
        terms = lowering.checked(outputs)
        asked = {x: term for x, term in lowering.terms.items() if _is_about_data(compact(term))}
        tests = list(dict.fromkeys(map(compact, asked.values()))) if lowering.graph.hopeful else []
        self._asked = {x: (tests.index(compact(t)), t.shape) for x, t in asked.items() if tests}
        self._tests = Program(inputs, tests) if tests else None
        self._plans = {} if tests else {(): _plan(lowering.graph, inputs, terms)}

    def choose(self, arrays: Sequence[np.ndarray]) -> Plan:
        if self._tests is None:
            return self._plans[()]
        verdicts: tuple = tuple(map(_verdict, self._tests(*arrays)))
        plan = self._plans.get(verdicts)
        if plan is None:
            if len(self._plans) >= _MOST_VARIANTS:
                self._plans = {}
            plan = self._plans[verdicts] = self._assuming(verdicts)
        return plan

    def _assuming(self, verdicts: Sequence[bool | None]) -> Plan:
        lowering, inputs = self._start()
        graph = lowering.graph
        settled: Mapping[Variable, Term] = {
            variable: broadcast(graph.constant(verdicts[i]), shape)
            for variable, (i, shape) in self._asked.items()
            if verdicts[i] is not None
        }
        terms = lowering.nested({**lowering.bound, **settled}).checked(self._outputs)
        return _plan(graph, inputs, terms)


def _is_about_data(term: Term) -> bool:
    if term.op not in PREDICATES or term.known or term.batch & POINTS:
        return False
    return all(part.known or part.op in _CHEAP for part in ordered([term]))


def _verdict(condition: np.ndarray) -> bool | None:
    count = np.count_nonzero(condition)
    return bool(count) if count in (0, condition.size) else None


def _plan(graph: Graph, inputs: list[Term], outputs: list[Term]) -> Plan:
    sure = graph.constant(True)
    if graph.hopeful:
        # The doubts raised so far share work with the outputs, and must go on sharing it.
        doubts, graph.doubts = list(graph.doubts.values()), {}
        shortened = shorten([*outputs, *doubts, sure])
        outputs, doubts = shortened[: len(outputs)], shortened[len(outputs) : -1]
        if graph.trusting:
            # A shortened sum's own doubt covers NaN.
            floats = [x for x in outputs if x.dtype == FLOAT and x not in graph.doubts]
            doubts += [~reduce("all", apply("eq", x, x)) for x in floats]
        for doubt in dict.fromkeys([*doubts, *graph.doubts.values()]):
            sure &= doubt.args[0] if doubt.op == "invert" else ~doubt
    plan = Plan(graph, inputs, [*outputs, sure])
    graph.memo.clear()  # It holds every constant that was folded on the way.
    return plan
