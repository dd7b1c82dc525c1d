"""Proposals that follow a funnel down its neck, where no sample of the bulk ever goes.

A funnel's axes are the coordinates that set the width of others, such as a hierarchical scale.
Each axis is walked outwards rung by rung, with the other coordinates integrated by Laplace's
method, until no mass is left (compare Rue, Martino and Chopin, 2009). Where one component does
not fit all the rungs, each rung gets its own.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pbf.samplers.adaptation import Proposal
from pbf.samplers.fitting import MOST_AXES, side_by_side
from pbf.samplers.frames import Frames
from pbf.samplers.mixture import Mixture
from pbf.samplers.nested import Nested
from pbf.samplers.peaks import Peaks, climb
from pbf.samplers.tails import power_tails
from pbf.samplers.target import Array, Indices, Target
from pbf.samplers.variational import cloud
from pbf.samplers.weights import normalised

MOST_RUNGS = 18
# A rung this far below the heaviest, in log mass, ends its walk.
_DEPTH = 9.0
_FIRST_SPACING, _GROWTH = 2.0, 1.25
# A density that the central component misjudges by more than this, in logs, needs more of them.
_MISFIT = 1.5
# A component whose divergence is larger than this needs nesting, unless it has no mass.
_MOST_TWIST = 1.0
_DRAGGED = 40.0


@dataclass(frozen=True)
class Rung:
    """A conditional peak in standard coordinates, reached along ``axis``."""

    peak: Peaks
    axis: int
    spacing: float

    @property
    def log_mass(self) -> float:
        """Laplace's integral over the coordinates that are not axes."""
        return float(self.peak.height[0] + _log_widths(self.peak.frames).sum())


def find_axes(
    target: Target, frames: Frames, rng: np.random.Generator, without: Iterable[int] = ()
) -> Indices:
    """The coordinates along which the log determinant of the curvature changes fastest."""
    radius = 0.3
    standard = np.hstack([np.zeros((target.dimension, 1)), radius * cloud(target.dimension, rng)])
    gradient = target.with_gradient(frames.place(standard))[1][0]
    change = np.abs(gradient[:, 1:].mean(axis=1) - gradient[:, 0]) / radius**2
    levels = np.zeros(target.dimension) if target.levels is None else target.levels
    score, scales = (
        change * frames.deviations[0] * (levels >= 0),
        target.logarithmic & (levels >= 0),
    )
    if (levels > 0).any() and not (scales & (levels > 0)).any():
        # Some parent sets a width without being a logarithm itself.
        scales = scales | ((levels > 0) & (score == score[levels > 0].max()))
    scales[list(without)] = False
    least = max(0.4, 3 * np.median(score)) if target.dimension > 8 else 0.4
    # Scales are the usual axes. A few are all taken, as a curved ridge can hide one's score; and
    # what they drag along changes the curvature too, without being an axis.
    if scales.any():
        score = np.where(scales, score, score * (score > 4 * score[scales].max() + 1))
        few = scales if scales.sum() < MOST_AXES else scales & (levels > 0)
        score += few * (few.sum() <= MOST_AXES) * (2 * least + score.max())
    score[list(without)] = -np.inf
    leading = np.argsort(-score)[: min(MOST_AXES, target.dimension - 1)]
    # Nothing but the data cuts off an improper scale's tail, so the likeliest is always walked.
    improper = leading[(scales & target.improper)[leading]]
    return leading[score[leading] > least] if score.max() > least else improper[:1]


def explore(target: Target, frames: Frames, rng: np.random.Generator) -> Proposal | None:
    """A proposal along the density's funnel, if it has one. Its axes lead its order."""
    # A scale's tails are exponential. A coordinate with longer ones is dragged along by some
    # scale, and as an axis would lose that scale's own tail.
    first = None
    dragged: list[int] = []
    if target.logarithmic.sum() > 1 and not target.hierarchical:
        slow = power_tails(target, frames)
        dragged = slow.tolist() if len(slow) < target.logarithmic.sum() else []
    while (axes := find_axes(target, frames, rng, dragged)).size:
        funnel = follow(target, frames, axes)
        if funnel is None or target.hierarchical:
            return funnel or first
        rungs = funnel.frames.place(funnel.mixture.centre.T)[0, axes]
        units = np.where(target.logarithmic, 1.0, frames.deviations[0])[axes]
        far, first = axes[np.ptp(rungs, axis=1) > _DRAGGED * units], first or funnel
        dragged += far.tolist()
        if not far.size:
            return funnel
        if not np.delete(target.logarithmic, dragged).any():
            break
    return first


def follow(target: Target, frames: Frames, axes: Indices, restarts: int = 2) -> Proposal | None:
    """A proposal along these axes, or None if the other coordinates have no conditional peak."""
    d, count = target.dimension, len(axes)
    order = np.concatenate([axes, np.setdiff1d(np.arange(d), axes)])
    frames = frames.triangular(order)
    # A scale's rungs start about one apart, however vague it is: the widths turn that fast.
    narrowing = np.where(
        target.logarithmic[axes], np.minimum(0.6 / frames.deviations[0, axes], 1), 1
    )
    frames = Frames(
        frames.centre, frames.basis * np.pad(narrowing, (0, d - count), constant_values=1)
    )
    inside = target.within(frames)
    centre = _settle(inside, Frames(np.zeros((1, d)), np.eye(d)[None, :, count:]))
    if not centre.found[0]:
        return None
    middle = Rung(centre, 0, _FIRST_SPACING)
    mixture, twist = _component(inside, middle, 1.0)
    spread = frames.basis[0, axes, :count]
    marginal = spread.T / np.linalg.norm(spread, axis=1)
    extra = []
    for axis in range(count):
        rungs = [
            rung
            for sign in (1, -1)
            for rung in _walk(
                inside, middle, axis, sign * marginal[:, axis], frames.deviations[0, axes[axis]]
            )
        ]
        heaviest = max(middle, *rungs, key=lambda rung: rung.log_mass) if rungs else middle
        if restarts and heaviest.log_mass > middle.log_mass + 2:
            there = _component(inside, heaviest, heaviest.spacing / 2, marginal)[0]
            moved = Frames(frames.place(there.centre.T)[:, :, 0], frames.basis @ there.colouring)
            return follow(target, moved, axes, restarts - 1)
        points = np.hstack([rung.peak.frames.centre.T for rung in (middle, *rungs)])
        excess = inside(points[None])[0] - mixture.defended().log_density(points)
        excess[1:] -= excess[0]
        heavy = np.array([rung.log_mass > middle.log_mass - 4 for rung in rungs], dtype=bool)
        if (excess[1:] > _MISFIT).any() or (heavy & (excess[1:] < -_MISFIT)).any():
            extra += rungs
    if extra:
        found = [_component(inside, rung, 0.55 * rung.spacing, marginal) for rung in extra]
        parts, twists = zip((mixture, twist), *found, strict=True)
        masses = np.array([rung.log_mass + np.log(rung.spacing) for rung in (middle, *extra)])
        mixture = Mixture.of(parts, normalised(0.8 * masses))
        twist = float(np.max(twists, where=normalised(masses) > 2e-3, initial=0))
    proposal = Proposal(frames, mixture, order)
    return Nested.of(proposal) if twist > _MOST_TWIST else proposal


def _walk(target: Target, start: Rung, axis: int, direction: Array, unit: float) -> list[Rung]:
    """The rungs from ``start`` in one direction among the axes, for as long as they hold mass.

    ``unit`` is a standard step in the axis's own terms.
    """
    count, rungs, last = len(direction), [], start
    heaviest, spacing = start.log_mass, _FIRST_SPACING
    stride = np.pad(direction, (0, target.dimension - count))
    across = np.eye(count) - np.outer(direction, direction)
    for _ in range(MOST_RUNGS):
        before = last.peak.frames
        peak = _settle(target, Frames(before.centre + spacing * stride, before.basis))
        if count > 1 and peak.found[0]:
            # By Fisher's identity, the mean gradient is that of the axes' marginal density.
            points = peak.frames.place(cloud(target.dimension - count, np.random.default_rng(0)))
            slope = across @ target.with_gradient(points)[1][0, :count].mean(axis=1)
            if np.linalg.norm(slope) > 0.7:
                shift = np.pad(np.clip(slope, -3, 3), (0, target.dimension - count))
                moved = _settle(target, Frames(peak.frames.centre + shift, peak.frames.basis))
                better = Rung(moved, axis, 0).log_mass > Rung(peak, axis, 0).log_mass
                peak = moved if better and moved.found[0] else peak
        rung = Rung(peak, axis, spacing)
        if not (peak.found[0] and rung.log_mass > heaviest - _DEPTH - 3):
            break
        rungs.append(rung)
        heaviest = max(heaviest, rung.log_mass)
        if 2 * rung.log_mass - last.log_mass < heaviest - _DEPTH:
            break
        stride = (peak.frames.centre[0] - before.centre[0]) / spacing
        timid = spacing * unit < 0.25 and rung.log_mass > last.log_mass - 0.5
        last, spacing = rung, spacing * (2 if timid else _GROWTH)
    return rungs


def _component(
    target: Target, rung: Rung, width: float, marginal: Array | None = None
) -> tuple[Mixture, float]:
    """A component at a rung, with the slopes and flares that nearby conditional peaks show.

    Also its divergence from their Gaussians, extrapolated to one ``width`` along the axes.
    """
    frames, d = rung.peak.frames, target.dimension
    count, step = d - frames.basis.shape[2], 0.5
    nudges = step * np.vstack([np.eye(d)[:count], -np.eye(d)[:count]])
    near = _settle(target, Frames(frames.centre + nudges, np.repeat(frames.basis, 2 * count, 0)))
    slopes, flares = (
        (both[:count] - both[count:]).T / (2 * step)
        for both in (near.frames.centre, _log_widths(near.frames))
    )
    covariance = np.eye(count)
    if marginal is not None:
        covariance += (width**2 - 1) * np.outer(marginal[:, rung.axis], marginal[:, rung.axis])
    basis = np.hstack([slopes @ np.linalg.cholesky(covariance), frames.basis[0]])
    whitening = np.tril(Frames(frames.centre, basis[None]).inverse)
    flare = np.vstack([np.zeros((count, count)), flares])[None]
    component = Mixture(np.ones(1), frames.centre, whitening, flare)
    around = near.frames.place(cloud(d - count, np.random.default_rng(0)))
    noise, log_scale = (part[0, count:] for part in component.to_noise(side_by_side(around)))
    log_ratio = (np.square(noise) - 1) / 2 + log_scale
    divergence = log_ratio.sum(axis=0).reshape(2 * count, -1).mean(axis=1)
    divergence += _log_widths(frames).sum() - _log_widths(near.frames).sum(axis=1)
    return component, float(divergence.max()) * (width / step) ** 2


def _settle(target: Target, start: Frames) -> Peaks:
    return climb(
        target.select(np.zeros(len(start), dtype=np.intp)), start, most_steps=15, latitude=1e12
    )


def _log_widths(frames: Frames) -> Array:
    """(P, k) The log deviation of each coordinate that is no axis, given the earlier ones."""
    d, k = frames.basis.shape[1:]
    return np.log(np.diagonal(frames.basis, offset=k - d, axis1=1, axis2=2))
