"""Thousands of small integrals at once, by importance sampling from shared proposals.

One mixture is adapted to all the densities in their frames. Those it suits are integrated; the
rest get better frames from their weighted points, and a mixture of their own. Whether a mixture
suits is judged on points that the estimate does not use, so that choosing adds no bias.
"""

from dataclasses import dataclass

import numpy as np

from pbf.samplers.adaptation import Proposal, adapt
from pbf.samplers.extents import by_extent
from pbf.samplers.fitting import moments, side_by_side
from pbf.samplers.frames import Frames
from pbf.samplers.margins import Margins, scales_of
from pbf.samplers.mixture import Mixture
from pbf.samplers.points import sobol
from pbf.samplers.ridges import with_ridges
from pbf.samplers.target import Array, Functions, Indices, Target
from pbf.samplers.weights import effective_size, flattened, log_mean, normalised

LEVELS = 14
PILOTS = 32
# Among few problems each error matters on its own, and needs more parts to be known.
PARTS, PARTS_AMONG_FEW, FEW = 4, 32, 256
AUDITS = 32
MOST_POINTS = 2**15
_NUMBERS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Integrals:
    """(P,) The logs of unbiased estimates, and their relative variances; inf where unsound.

    ``means`` (M, P) are the means, under each density, of the functions asked for.
    """

    log: Array
    variance: Array
    means: Array


@np.errstate(all="ignore")
def integrate_batch(
    target: Target,
    frames: Frames,
    variance: float,
    rng: np.random.Generator,
    streams: Indices,
    functions: Functions | None = None,
    *,
    necks: bool = False,
) -> Integrals:
    """Each density's integral, with about the relative ``variance``.

    Problems with different ``streams`` (P,) have independent errors; those with the same may
    share their standard points, which then cost next to nothing. ``necks`` says that the densities
    are funnels, as a hierarchy's always are.
    """
    count = len(frames)
    means = np.zeros((len(functions(frames.centre[:1, :, None])) if functions else 0, count))
    result = Integrals(np.full(count, np.nan), np.full(count, np.inf), means)
    target, proposal, awkward = _prepared(target, frames, necks, rng)
    # The points of a margin are dear, and far more even.
    fewest = 64 if target.averaging is None else 32
    d = target.dimension
    left, streams = np.arange(count), _divided(streams, 32 if awkward and d > 4 else 8)
    for level in range(LEVELS):
        group = target.select(left)
        if 0 < level < 3 or (0 < level < 5 and len(left) > 8 * PILOTS):
            proposal, _ = _adapt_to_pilots(group, proposal, level, rng)
            if len(left) > count / 20:
                proposal, _ = with_ridges(group, proposal, rng)
        mixture, frames = proposal.mixture.defended(), proposal.frames
        doublings = min(level // 2 + awkward * (1 + (d <= 2)), 4)
        size = int(_power_of_two(max(fewest // 4 * d, 16) * 2**doublings))
        # Unlike densities may only be in unlike frames, so at first all of them move.
        limit = -1 if awkward and level < 2 else 0.5 * d**0.5 * 1.6 ** min(level, 6)
        excess, improved = _screen(group, frames, mixture, size, limit, streams[left], rng)
        suited = np.flatnonzero(excess < (np.inf if level == LEVELS - 1 else limit))
        if suited.size:
            group, which, excess = group.select(suited), left[suited], excess[suited]
            # A short screening can miss a tail, so nobody gets less than is typical.
            needed = np.maximum(excess, excess.mean()) / variance / 2
            sizes = _power_of_two(np.maximum(needed, fewest))
            if awkward:
                bias = variance / 4 * np.sqrt(count / len(which))
                sizes *= _bias_factor(group, frames[suited], mixture, sizes, bias, rng)
            sizes = np.minimum(sizes, MOST_POINTS)
            done = _estimate(group, frames[suited], mixture, sizes, streams[which], rng, functions)
            sound = (done.variance < max(0.15, 20 * variance)) & (excess < 4 * limit)
            result.log[which], means[:, which] = done.log, done.means
            result.variance[which[sound]] = done.variance[sound]
        again = np.isinf(result.variance[left])
        if not again.any():
            break
        left, proposal = left[again], Proposal(improved[again], proposal.mixture, proposal.order)
    return result


def _prepared(
    target: Target, frames: Frames, necks: bool, rng: np.random.Generator
) -> tuple[Target, Proposal, bool]:
    """The densities, or their margins where a shared proposal loses mass; and `_first_proposal`."""
    axes = scales_of(target, frames, rng) & (necks or target.hierarchical)
    if axes.all() or not axes.any():
        proposal, awkward = _first_proposal(target, frames, rng)
        proposal, covers = with_ridges(target, proposal, rng)
        if covers:
            return target, proposal, awkward
        axes = np.arange(target.dimension) == proposal.order[0]
    margins = Margins(target, frames, axes, rng)
    return margins.target, *_first_proposal(margins.target, margins.frames, rng)


def _first_proposal(
    target: Target, frames: Frames, rng: np.random.Generator
) -> tuple[Proposal, bool]:
    """A proposal for all the densities, and whether they are too awkward for it to serve well."""
    d = target.dimension
    proposal, efficiency = _adapt_to_pilots(target, Proposal.around(frames), 0, rng)
    awkward = efficiency < _ambition(d) - 0.15
    if awkward and d <= 4 and target.averaging is None:
        proposal, _ = _adapt_to_pilots(target, Proposal.around(by_extent(target, frames)), 0, rng)
    return proposal, awkward


def _divided(streams: Indices, sharers: int) -> Indices:
    """Finer streams, of about this many problems each, but at least four to an old one."""
    parts = max(int(np.bincount(streams).max()) // sharers, 4)
    return streams * parts + np.arange(len(streams)) % parts


def _ambition(d: int) -> float:
    """The efficiency that a well-fitted proposal reaches."""
    return 0.85 - 0.02 * min(d, 20)


def _adapt_to_pilots(
    target: Target, proposal: Proposal, level: int, rng: np.random.Generator
) -> tuple[Proposal, float]:
    count, d = proposal.frames.centre.shape
    pilots = rng.permutation(count)[:PILOTS]
    points = max(2048, 512 * d) * (2 if level else 1) / (4 if target.averaging else 1)
    adapted, efficiency = adapt(
        target.select(pilots),
        Proposal(proposal.frames[pilots], proposal.mixture, proposal.order),
        rng,
        size=int(_power_of_two(points / len(pilots))),
        enough=_ambition(d),
        most_components=min(3 + 2 * level, max(3, 16 // d)),
        most_rounds=7,
    )
    frames = proposal.frames.triangular(adapted.order)
    return Proposal(frames, adapted.mixture, adapted.order), efficiency


def _bias_factor(
    target: Target,
    frames: Frames,
    mixture: Mixture,
    sizes: Indices,
    bias: float,
    rng: np.random.Generator,
) -> int:
    """How many times more points keep rare large weights from biasing the logs by over ``bias``.

    On a few of the problems, the corrected logs of short runs are held against a long run's.
    """
    if len(frames) < 2 * AUDITS:
        return 4
    pilots = rng.permutation(len(frames))[: min(PILOTS, 4 + len(frames) // 64)]
    repeated, streams = np.repeat(pilots, AUDITS), np.tile(np.arange(AUDITS), len(pilots))
    audited = target.select(repeated)
    for factor in (1, 2, 4, 8):
        sized = np.minimum(factor * sizes[repeated], MOST_POINTS)
        short = _estimate(audited, frames[repeated], mixture, sized, streams, rng)
        corrected = (short.log + short.variance / 2).reshape(-1, AUDITS).mean(axis=1)
        if np.mean(log_mean(short.log.reshape(-1, AUDITS)) - corrected) < bias:
            return factor
    return 16


def _screen(
    target: Target,
    frames: Frames,
    mixture: Mixture,
    size: int,
    limit: float,
    streams: Indices,
    rng: np.random.Generator,
) -> tuple[Array, Frames]:
    """Each problem's relative variance of weights, and frames in which that should be less."""
    count, d = frames.centre.shape
    standard, log_proposal = _pool(mixture, size, 1, min(count, PILOTS), rng)
    own = moments(
        side_by_side(standard)[None], np.full((1, log_proposal.size), 1 / log_proposal.size)
    )
    excess, centre, basis = np.empty(count), frames.centre.copy(), frames.basis.copy()
    for which in _chunks(count, d * size):
        drawn = streams[which] % len(standard)
        log_weights = target(frames[which].place(standard[drawn]), which) - log_proposal[drawn]
        excess[which] = size / np.maximum(effective_size(log_weights), 1) - 1
        poor = excess[which] > limit / 2
        seen = poor & np.isfinite(log_weights).any(axis=1)
        if seen.any():
            theirs = moments(standard[drawn[seen]], flattened(log_weights[seen], 2 * d + 4))
            change = theirs.basis @ own.inverse
            shift = theirs.centre[:, :, None] - change @ own.centre[:, :, None]
            centre[which[seen]] = frames[which[seen]].place(shift)[:, :, 0]
            basis[which[seen]] = frames.basis[which[seen]] @ change
        basis[which[poor & ~seen]] /= 8
    return excess, Frames(centre, basis)


def _estimate(
    target: Target,
    frames: Frames,
    mixture: Mixture,
    sizes: Indices,
    streams: Indices,
    rng: np.random.Generator,
    functions: Functions | None = None,
) -> Integrals:
    """Each integral from its size of points, in independent parts whose spread is its error."""
    count, d = frames.centre.shape
    cuts = PARTS if count >= FEW else PARTS_AMONG_FEW
    parts, sizes = np.empty((count, cuts)), np.maximum(sizes, 8 * cuts)
    means = np.empty((0, count))
    for size in np.unique(sizes).tolist():
        sized = np.flatnonzero(sizes == size)
        stream = np.unique(streams[sized], return_inverse=True)[1]
        for pooled in _chunks(stream.max() + 1, d * size):
            standard, log_proposal = _pool(mixture, size // cuts, cuts, len(pooled), rng)
            members = np.flatnonzero((stream >= pooled[0]) & (stream <= pooled[-1]))
            for chunk in _chunks(len(members), d * size):
                which, drawn = sized[members[chunk]], stream[members[chunk]] - pooled[0]
                points = frames[which].place(standard[drawn])
                if functions:
                    log, values = target.with_means(points, which, functions)
                    means = means if len(means) else np.empty((len(values), count))
                    log_weights = log - log_proposal[drawn]
                    means[:, which] = np.vecdot(values, normalised(log_weights))
                else:
                    log_weights = target(points, which) - log_proposal[drawn]
                parts[which] = log_mean(log_weights.reshape(len(which), cuts, -1))
    log = log_mean(parts)
    variance = np.exp(parts - log[:, None]).var(axis=1, ddof=1) / cuts
    return Integrals(log + frames.log_volume, variance, means)


def _pool(
    mixture: Mixture, size: int, parts: int, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """(count, d, parts * size) standard points, and their log densities."""
    d = mixture.centre.shape[1]
    flat, log_density = mixture.sample(sobol(d + 2, int(size), parts * count, rng))
    standard = np.ascontiguousarray(flat.reshape(d, count, -1).transpose(1, 0, 2))
    return standard, log_density.reshape(count, -1)


def _chunks(count: int, numbers_each: int) -> list[Indices]:
    step = max(_NUMBERS_AT_ONCE // numbers_each, 1)
    return [np.arange(at, min(at + step, count)) for at in range(0, count, step)]


def _power_of_two(size: Array | float) -> Indices:
    return 2 ** np.ceil(np.log2(size)).astype(np.intp)
