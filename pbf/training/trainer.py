"""One hypothesis's posteriors on batches of training samples: are they proper, and their mass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pbf.engine.candidates import Candidate
from pbf.kernel.data import Array, Indices, Mask, Samples
from pbf.kernel.kernel import Kernel
from pbf.samplers import variational
from pbf.samplers.batch import Integrals, integrate_batch
from pbf.samplers.frames import Frames
from pbf.samplers.integral import Integral
from pbf.samplers.peaks import Outcome, Peaks, climb
from pbf.samplers.tails import endless_tails
from pbf.samplers.target import Functions, Target

# Tails are examined on this many samples of a batch, and then on all as doubtful as one that fails.
TAIL_PILOTS = 24
# A climb that moves a logarithm this far, and finds no peak near, has left the mass behind.
_FAR_DOWN = 2.0
# With this share of such climbs, the whole batch is taken for funnels.
_COMMON = 0.05


@dataclass(frozen=True)
class Trainer:
    """A hypothesis, and its full posterior's frame, from which training posteriors are found.

    ``order`` puts its rows in the comparison's order; ``imaginary`` is another design for them.
    """

    candidate: Candidate
    frame: Frames
    order: Indices | None = None
    imaginary: dict | None = None

    @classmethod
    def of(cls, candidate: Candidate, fit: Integral, order: Indices | None) -> Self:
        """The trainer of a fitted candidate."""
        same = order is None or np.array_equal(order, np.arange(len(order)))
        return cls(candidate, fit.mode, None if same else order)

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel on whose rows training samples are drawn."""
        if self.imaginary:
            return self.candidate.on_design(self.imaginary)
        kernel = self.candidate.kernel
        return kernel if self.order is None else kernel.observing(Samples(self.order[None]))

    def __reduce__(self) -> tuple:
        # A kernel cannot be pickled; a worker compiles its own, once.
        return type(self), (self.candidate, self.frame, self.order, self.imaginary)

    @property
    def needs_training(self) -> bool:
        """Whether any of its priors is improper."""
        return bool(self.kernel.prior.improper.any())

    def frame_for(self, size: int) -> Frames:
        """About the frame of a posterior on ``size`` observations."""
        frame = self.frame.widened(np.sqrt(self.candidate.kernel.observations.size / size))
        excess = np.where(self.kernel.prior.bounded, np.maximum(frame.deviations, 1), 1)
        return Frames(frame.centre, frame.basis / excess[:, :, None])

    def settle(self, samples: Samples, starts: Array | None = None) -> Peaks:
        """Where each training posterior lies; ``starts`` (P, d) are guesses."""
        target, count = self.kernel.target(samples), len(samples)
        centre = np.repeat(self.frame.centre, count, axis=0) if starts is None else starts
        start = Frames(centre, np.repeat(self.frame_for(target.terms).basis, count, axis=0))
        if target.hierarchical and target.dimension > 3:
            return variational.fit(target, start.widened(0.3), np.random.default_rng(0))
        peaks, scales = climb(target, start), _proper_scales(target)
        drift = np.abs(peaks.frames.centre - centre)[:, scales].max(axis=1, initial=0)
        necks = np.flatnonzero(drift > _FAR_DOWN * (1 + 2 * (peaks.outcome == Outcome.PEAK)))
        if necks.size and not scales.all():
            peaks = peaks.replaced(necks, _above_necks(target.select(necks), start[necks]))
        lost = np.flatnonzero(~is_finite(peaks))
        # From a guess, a climb can slide down a funnel that it would otherwise stop in.
        if starts is not None and lost.size:
            peaks = peaks.replaced(lost, self.settle(samples[lost]))
        return peaks

    def proper(self, samples: Samples, peaks: Peaks, pilots: int = TAIL_PILOTS) -> Mask:
        """Which posteriors have a finite integral, of those that `settle` placed."""
        target = self.kernel.target(samples)
        proper, found = is_finite(peaks), np.flatnonzero(peaks.found)
        scales = target.improper & target.logarithmic
        # A scale written as the exponential of a flat parameter can be any of the coordinates.
        suspects = scales if scales.any() or target.dimension > 4 else target.improper
        # A location that is bounded on one side alone, as by censoring, is the one that widens.
        widths = peaks.frames.deviations / self.frame.deviations * target.improper
        width, tails = widths.max(axis=1, initial=0), np.ones((target.dimension, 2), dtype=bool)
        suspects = suspects | ((widths == width[:, None]) & target.improper)

        def examine(which: Indices, brief: bool) -> Mask:
            own, held = suspects[which, :, None] & tails, _proper_scales(target)
            endless = endless_tails(target.select(which), peaks[which], own, brief=brief, held=held)
            proper[which] &= ~endless.any(axis=(1, 2))
            return np.asarray(endless.any(axis=0))

        if len(found) <= pilots:
            examine(found, brief=False)
            return proper
        # Climbs that stalled, and then the widest peaks, are the likeliest to have endless tails.
        found = found[np.lexsort((-width[found], peaks.outcome[found] != Outcome.STALLED))]
        ranks = (np.linspace(0, 1, pilots) ** 2 * (len(found) - pilots)).astype(np.intp)
        failing = examine(found[ranks + np.arange(pilots)], brief=False)
        # One failing location casts doubt on them all.
        tails, done = np.where(scales[:, None], failing, failing[~scales].any()), 0
        while done < (reach := 3 * (np.flatnonzero(~proper[found]).max(initial=-1) + 1)):
            examine(found[done:reach], brief=True)
            done = reach
        return proper

    def integrate(
        self,
        samples: Samples,
        peaks: Peaks,
        variance: float,
        streams: Indices,
        rng: np.random.Generator,
        functions: Functions | None = None,
    ) -> Integrals:
        """The marginal likelihood of each proper sample, with the prior as written."""
        found = np.flatnonzero(peaks.found)
        log, variances = peaks.height.copy(), np.zeros(len(samples))
        count = len(functions(self.frame.centre[:, :, None])) if functions else 0
        means = np.zeros((count, len(samples)))
        if self.kernel.prior.dimension and found.size:
            target = self.kernel.target(samples[found])
            necks = bool(np.mean(peaks.outcome == Outcome.FUNNEL) > _COMMON)
            done = integrate_batch(
                target, peaks.frames[found], variance, rng, streams[found], functions, necks=necks
            )
            log[found], variances[found], means[:, found] = done.log, done.variance, done.means
        return Integrals(log, variances, means)

    def satisfies(self, parts: Sequence["Trainer"], points: Array) -> Array:
        """(M, P, K) Whether points of this hypothesis lie in each of its restrictions."""
        values = self.kernel.values(points)
        return np.array([part.kernel.prior.allows(values) for part in parts])


def _above_necks(target: Target, start: Frames) -> Peaks:
    """Frames with the proper scales where they started: a finite funnel need have no peak."""
    scales = _proper_scales(target)
    count, d = int(scales.sum()), target.dimension
    start = start.triangular(np.argsort(~scales, kind="stable"))
    ends = climb(target, Frames(start.centre, start.basis[:, :, count:]))
    along = np.broadcast_to(np.eye(d)[:, scales], (len(start), d, count))
    frames = Frames(ends.frames.centre, np.concatenate([along, ends.frames.basis], axis=2))
    peaks = replace(ends, frames=frames.triangular(np.arange(d)))
    found, tails = np.flatnonzero(peaks.found), np.stack([scales, scales], axis=1)
    # Tied values make the neck endless. Close ones make it long, so the look is a wide one.
    wide = replace(peaks, frames=peaks.frames.widened(2))[found]
    endless = endless_tails(target.select(found), wide, tails, brief=True, held=scales)
    peaks.outcome[found] = np.where(endless.any(axis=(1, 2)), Outcome.SPIKE, Outcome.FUNNEL)
    return peaks


def _proper_scales(target: Target) -> Mask:
    return target.logarithmic & ~target.improper


def is_finite(peaks: Peaks) -> Mask:
    """Which climbs gave no sign of an infinite integral; one of zero is finite too."""
    return peaks.found | (peaks.outcome == Outcome.EMPTY)
