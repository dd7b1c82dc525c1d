"""A function's program for one set of input shapes, run in blocks that bound its memory."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pbf.backend.ir.terms import POINTS, Graph, Shape, Term, ordered
from pbf.backend.lowering.random import Source
from pbf.backend.runtime.blocks import Block, allocate, blocks, each, part
from pbf.backend.runtime.program import Program
from pbf.backend.runtime.tiles import fuse

Array = np.ndarray

_CACHED_ENTRIES = 1 << 16
_MOST_ENTRIES = 1 << 22
_FEW_ROWS, _FEW_ENTRIES = 128, 1 << 13
_MOST_POINTS = 1 << 14
_FEWEST_POINTS = 32  # Fewer make NumPy's inner loops too short.

# Until it has freed one large block, glibc maps every temporary afresh, which can double the time.
np.empty(1 << 24, np.uint8)


class Plan:
    """Evaluates `outputs` on a batch of any size."""

    def __init__(self, graph: Graph, inputs: Sequence[Term], outputs: Sequence[Term]) -> None:
        self._inputs, self._unfused = [graph.source, *inputs], outputs
        sizes = [term.size for term in ordered(outputs) if term.batch]
        self._widest = max([1, *sizes])
        self._outputs = outputs = fuse(outputs)
        for term in outputs:
            if term.known:
                term.value.flags.writeable = False  # Every call hands out this same array.
        self._program = Program(self._inputs, outputs)
        varying = [term for term in self._program.terms if term.batch]
        self._width = max((term.size for term in varying if term.batch & POINTS), default=0)
        self._data_width = max((term.size for term in varying), default=1)
        self._tiled = sum(term.params for term in varying if term.op == "tiled")
        # Draws must come in order, and a user's op may not be thread-safe.
        self._serial = graph.serial or any(graph.source in term.args for term in varying)

    @cached_property
    def _direct(self) -> Program:
        """Without tiles, whose fixed cost shows in the smallest calls."""
        return Program(self._inputs, self._unfused)

    def __call__(
        self, arrays: Sequence[Array], batch: Shape, rng: np.random.Generator | None
    ) -> Sequence[Array]:
        problems, points = batch
        if self._widest <= _FEW_ROWS and problems * points * self._widest <= _FEW_ENTRIES:
            return self._direct(Source(rng, batch) if self._serial else None, *arrays)
        # Arrays of data alone are shared by all the points of their problem.
        width = max(self._width, self._data_width // max(points, 1), 1)
        most = max(_CACHED_ENTRIES // width, _FEWEST_POINTS)
        most = min(most, max(_MOST_ENTRIES // width, 1), _MOST_POINTS)
        if problems * points <= most:
            return self._program(Source(rng, batch), *arrays)
        results = [allocate(term, problems, points) for term in self._outputs]

        def work(block: Block) -> None:
            source = Source(rng, tuple(axis.stop - axis.start for axis in block))
            values = self._program(source, *(part(array, block) for array in arrays))
            for result, value in zip(results, values, strict=True):
                part(result, block)[...] = value

        jobs = blocks(problems, points, most)
        # With few blocks, the tiles inside them share out more evenly.
        threaded = not self._serial and (len(jobs) >= 4 or not self._tiled)
        each(work, jobs, problems * points * (width + self._tiled) * threaded)
        return results
