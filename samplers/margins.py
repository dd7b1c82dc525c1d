"""A batch of funnels as densities of their axes alone, which have no necks.

At each value of the axes the other coordinates are integrated by importance sampling from their
own Laplace fit. That density is noisy, but its mean is the true margin, so its integral is the
true one.
"""

from dataclasses import dataclass

import numpy as np

from pbf.samplers.frames import Frames
from pbf.samplers.funnels import find_axes
from pbf.samplers.mixture import Mixture
from pbf.samplers.nested import SHARERS, conditional_peaks, spans
from pbf.samplers.points import sobol
from pbf.samplers.target import Array, Functions, Indices, Mask, Target
from pbf.samplers.weights import log_mean, normalised


def margins(target: Target, frames: Frames, rng: np.random.Generator) -> tuple[Target, Frames]:
    """The densities of the coordinates that set the widths of others, and their frames."""
    axes = target.logarithmic & (target.levels is None or target.levels >= 0)
    if target.hierarchical:
        axes[find_axes(target, frames[:1], rng)] = True
    if axes.all() or not axes.any():
        return target, frames
    frames, count = frames.triangular(np.argsort(~axes, kind="stable")), int(axes.sum())
    own = Frames(frames.centre[:, axes], frames.basis[:, axes, :count])
    evaluate = _Margins(target, frames, own, ~axes, rng).evaluate
    marginal = Target(
        lambda points, which: evaluate(points, which, None)[0],
        target.logarithmic[axes],
        target.improper[axes],
        averaging=evaluate,
    )
    return marginal, own


@dataclass(frozen=True)
class _Margins:
    target: Target
    frames: Frames
    own: Frames
    others: Mask
    rng: np.random.Generator

    def evaluate(
        self, axes: Array, which: Indices, functions: Functions | None
    ) -> tuple[Array, Array]:
        """As `Target.with_means`."""
        (_, count, each), d = axes.shape, self.target.dimension
        frames = self.frames[which]
        centres = Frames(frames.centre, frames.basis[:, :, :count]).place(
            self.own[which].standardise(axes)
        )
        centres, owners = centres.mT.reshape(-1, d), np.repeat(which, each)
        logs, means = [], []
        for part in spans(len(owners), d):
            target = self.target.select(owners[part])
            start = Frames(centres[part], self.frames.basis[owners[part], :, count:])
            points, log_weights = self._draw(target, conditional_peaks(target, start, 12))
            logs.append(log_mean(log_weights))
            if functions:
                means.append(np.vecdot(functions(points), normalised(log_weights)))
        flat = np.hstack(means) if means else np.empty((0, len(owners)))
        return np.concatenate(logs).reshape(-1, each), flat.reshape(len(flat), len(which), each)

    def _draw(self, target: Target, frames: Frames) -> tuple[Array, Array]:
        """Weighted points in each frame, about as costly as its climb was."""
        count, _, k = frames.basis.shape
        size, sets = 2 ** (8 * k - 1).bit_length(), -(-count // SHARERS)
        flat, log_noise = Mixture.standard(k).defended().sample(sobol(k + 2, size, sets, self.rng))
        drawn = np.arange(count) // SHARERS
        points = frames.place(flat.reshape(k, sets, size).transpose(1, 0, 2)[drawn])
        log_volume = np.log(np.einsum("pii->pi", frames.basis[:, self.others])).sum(axis=1)
        log_weights = target(points, np.arange(count)) - log_noise.reshape(sets, size)[drawn]
        return points, log_weights + log_volume[:, None]
