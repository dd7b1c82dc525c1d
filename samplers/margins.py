"""A batch of funnels as densities of their axes alone, which have no necks and no curved ridges.

At each value of the axes the other coordinates are integrated by importance sampling from their
own Laplace fit. That density is noisy, but its mean is the true margin, so its integral is the
true one.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pbf.samplers.frames import Frames
from pbf.samplers.funnels import find_axes
from pbf.samplers.mixture import Mixture
from pbf.samplers.nested import SHARERS, conditional_peaks, spans
from pbf.samplers.points import sobol
from pbf.samplers.target import Array, Indices, Mask, Target
from pbf.samplers.weights import log_mean, weighted_means

# Unit steps along a logarithm, which make a quadrature rule.
LADDER = np.arange(-7.0, 8)


def scales_of(target: Target, frames: Frames, rng: np.random.Generator) -> Mask:
    """(d,) The coordinates that may set the widths of others."""
    axes = target.logarithmic & (target.levels is None or target.levels >= 0)
    if target.hierarchical:
        axes[find_axes(target, frames[:1], rng)] = True
    return axes


class Margins:
    """The densities of the coordinates ``axes`` (d,), as a `target` with its `frames`."""

    def __init__(self, whole: Target, frames: Frames, axes: Mask, rng: np.random.Generator) -> None:
        self._whole, self._others, self._rng = whole, ~axes, rng
        self._frames = frames.triangular(np.argsort(~axes, kind="stable"))
        self.frames = Frames(frames.centre[:, axes], self._frames.basis[:, axes, : axes.sum()])
        self.target = Target(
            lambda points, which: self._integrate(whole.without_means(), points, which)[0],
            whole.logarithmic[axes],
            whole.improper[axes],
            averaging=whole.averaging and partial(self._integrate, whole),
            function_count=whole.function_count,
            is_margin=True,
        )

    def ladder(self) -> tuple[Array, Array]:
        """Points (P, d, K) far and near along a single axis, and their log weights."""
        count, d = len(self.frames), self._whole.dimension
        axes, whole = self.frames.centre[:, :, None] + LADDER, self._whole.without_means()
        draws = [each[:2] for each in self._draws(whole, axes, np.arange(count))]
        points, log_weights = map(np.concatenate, zip(*draws, strict=True))
        points = points.reshape(count, len(LADDER), d, -1).transpose(0, 2, 1, 3)
        return points.reshape(count, d, -1), log_weights.reshape(count, -1) + np.log(len(LADDER))

    def _integrate(self, whole: Target, axes: Array, which: Indices) -> tuple[Array, Array]:
        logs, means, shape = [], [], axes.shape[::2]
        for _, log_weights, values in self._draws(whole, axes, which):
            logs.append(log_mean(log_weights))
            means.append(weighted_means(values, log_weights))
        return np.concatenate(logs).reshape(shape), np.hstack(means).reshape(
            whole.function_count, *shape
        )

    def _draws(
        self, whole: Target, axes: Array, which: Indices
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Runs of (N, d, S) points, log weights and functions, a row for each value of the axes."""
        (_, count, each), d, frames = axes.shape, self._whole.dimension, self._frames[which]
        along = Frames(frames.centre, frames.basis[:, :, :count])
        centres = along.place(self.frames[which].standardise(axes)).mT.reshape(-1, d)
        owners = np.repeat(which, each)
        for part in spans(len(owners), d):
            target = whole.select(owners[part])
            start = Frames(centres[part], self._frames.basis[owners[part], :, count:])
            yield self._around(target, conditional_peaks(target, start, 12))

    def _around(self, target: Target, frames: Frames) -> tuple[Array, Array, Array]:
        """Weighted points in each frame, about as costly as its climb was."""
        count, _, k = frames.basis.shape
        size, sets = 2 ** (8 * k - 1).bit_length(), -(-count // SHARERS)
        flat, log_noise = Mixture.standard(k).defended().sample(sobol(k + 2, size, sets, self._rng))
        drawn = np.arange(count) // SHARERS
        points = frames.place(flat.reshape(k, sets, size).transpose(1, 0, 2)[drawn])
        log_volume = np.log(np.einsum("pii->pi", frames.basis[:, self._others])).sum(axis=1)
        log, values = target.with_functions(points, np.arange(count))
        return points, log - log_noise.reshape(sets, size)[drawn] + log_volume[:, None], values
