"""Terms as a flat list of NumPy calls on numbered slots."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from pbf.backend.ir.kernels import ELEMENTWISE
from pbf.backend.ir.terms import Term, ordered

# Their results never share memory with their arguments.
_COPYING = (ELEMENTWISE.keys() - {"switch"}) | {"mix", "project", "inner", "sum", "any", "all"}


class Program:
    """Computes `outputs` from `inputs`, freeing or reusing each temporary after its last use."""

    def __init__(self, inputs: Sequence[Term], outputs: Sequence[Term]) -> None:
        slots = {term: slot for slot, term in enumerate(inputs)}
        self.terms = [term for term in ordered(outputs, slots) if term not in slots]
        self._values: list[Any] = [None] * len(inputs)
        self._steps: list[tuple[Any, Any, int]] = []
        readers = defaultdict(list)
        for term in self.terms:
            for arg in () if term.known else term.args:
                readers[arg].append(term)
        kept = {*inputs, *outputs}
        free: list[int] = []
        for term in self.terms:
            if term.known:
                slots[term] = self._new_slot(term.value)
                continue
            sources = [self._source(term, arg, slots) for arg in term.args]
            dying = [
                arg
                for arg in dict.fromkeys(term.args)
                if readers[arg][-1] is term and arg not in kept and not arg.known
            ]
            spare = [arg for arg in dying if _can_overwrite(term, arg, readers[arg])]
            sources += [slots[arg] for arg in spare[:1]]
            free += [slots[arg] for arg in dying]
            slots[term] = free.pop() if free else self._new_slot(None)
            self._steps.append((term.kernel, _getter(sources), slots[term]))
        self._results = _getter([slots[term] for term in outputs])

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        values = self._values.copy()
        values[: len(arrays)] = arrays
        for kernel, fetch, slot in self._steps:
            values[slot] = kernel(*fetch(values))
        return self._results(values)

    def _new_slot(self, value: Any) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def _source(self, term: Term, arg: Term, slots: dict[Term, int]) -> int:
        if arg.scalar is not None and isinstance(term.kernel, np.ufunc):
            return self._new_slot(arg.value.reshape(()))  # NumPy has a fast path for these.
        return slots[arg]


def _can_overwrite(term: Term, arg: Term, readers: list[Term]) -> bool:
    return (
        isinstance(term.kernel, np.ufunc)
        and term.op not in ("maximum", "minimum")  # They refuse a positional `out`.
        and (arg.shape, arg.dtype, arg.batch) == (term.shape, term.dtype, term.batch)
        and (arg.op in _COPYING or (arg.op == "take" and arg.args[1].ndim > 0))
        and all(reader.op in _COPYING for reader in readers)
    )


def _getter(slots: list[int]) -> itemgetter:
    """A function that gives those slots of a list, as a sequence even if there is only one."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
