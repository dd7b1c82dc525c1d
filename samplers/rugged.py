"""Frames for densities on which a climb misleads, such as those of robust regressions.

Kinks stop it far from the mass. Heavy tails lead it down a spike, where all but one observation
are fitted exactly, and which holds little mass. A variational fit sees across both.
"""

import numpy as np

from pbf.samplers import variational
from pbf.samplers.frames import Frames
from pbf.samplers.peaks import Outcome, Peaks, climb, holding
from pbf.samplers.tails import endless_tails
from pbf.samplers.target import Array, Mask, Target

# With this share of misled climbs, the others of a batch are not to be trusted either.
_COMMON = 0.2
# A spike with this much less log mass than there is at the starting scale may be finite.
_LIGHT = 10.0
# A climb that moved the log of a scale this far may have stalled in one.
_DEEP = 4.0
# The density's own fit would take hundreds of steps down to a small scale; its square's is quick.
_POWER = 2.0
_RUNGS = np.arange(-6.0, 7, 2)
# Weights have no finite variance once a spike's height rises as fast as its mass falls.
_STEEP = 0.75
_SOME = 0.05


def can_mislead(target: Target) -> bool:
    """Whether the densities have room for a fit beside a scale, and no hierarchy's necks."""
    return target.dimension > 2 and not (_scales(target).all() or target.hierarchical)


def smoothed(target: Target, start: Frames, peaks: Peaks, *, exact: bool) -> Peaks:
    """The climbs from ``start``, with variational fits for those that were misled.

    Unless all values are ``exact``, climbs also stall on level stretches, which are no kinks.
    """
    if not _scales(target).any():
        return peaks
    drift = np.abs(peaks.frames.centre - start.centre)[:, _scales(target)].max(axis=1)
    deep = (peaks.outcome == Outcome.SPIKE) | (peaks.found & (drift > _DEEP))
    spikes = _rise_and_loss(target, start, peaks, deep)[1] > _LIGHT
    # With free degrees of freedom, an outlier leaves little mass at the starting scale too.
    spikes |= (peaks.outcome == Outcome.SPIKE) & (target.logarithmic & ~target.improper).any()
    common = np.mean(spikes | (exact & (peaks.outcome == Outcome.STALLED))) > _COMMON
    if not (which := np.flatnonzero(spikes | (common & (peaks.outcome != Outcome.EMPTY)))).size:
        return peaks
    target, start = target.select(which), start[which]
    ends = climb(target, start, spacing=1.0)
    fallen = ~ends.found | (_rise_and_loss(target, start, ends, ends.found)[1] > _LIGHT)
    near = Frames(
        np.where(fallen[:, None], start.centre, ends.frames.centre),
        np.where(fallen[:, None, None], start.basis, ends.frames.basis) / 2,
    )
    fits = _fit(target, near, _POWER)
    lost = _rise_and_loss(target, start, fits, fits.found)[1] > _LIGHT / 2
    if (again := np.flatnonzero(lost | (fits.outcome == Outcome.SPIKE))).size:
        # A steep spike draws in the square's fit too.
        target = target.select(again)
        fits = fits.replaced(
            again, _if_finite(target, _heaviest_rung(target, start[again]), _scales(target))
        )
    return peaks.replaced(which, fits)


@np.errstate(all="ignore")
def has_steep_spikes(target: Target, start: Frames) -> bool:
    """Whether finite spikes are common, and so steep that importance sampling would lose mass."""
    peaks = climb(target, start)
    spikes = (peaks.outcome == Outcome.SPIKE) & _scales(target).any()
    rise, loss = _rise_and_loss(target, start, peaks, spikes)
    light = loss > _LIGHT
    if light.mean() > _COMMON and np.median(rise[light] / loss[light]) > _STEEP:
        return True
    # A scale that varies with a predictor makes spikes along no axis, which `smoothed` leaves.
    left = np.flatnonzero(smoothed(target, start, peaks, exact=False).outcome == Outcome.SPIKE)
    if len(left) <= _SOME * len(start):
        return False
    fits = _if_finite(target.select(left), start[left].widened(0.5), target.improper)
    return bool(np.count_nonzero(fits.found) > _SOME * len(start))


def _if_finite(target: Target, start: Frames, suspects: Mask) -> Peaks:
    """Fits of the densities themselves; spikes where the tail of a suspect (d,) is endless."""
    fits = _fit(target, start, 1.0)
    tails = fits.found[:, None, None] & suspects[:, None]
    fits.outcome[endless_tails(target, fits, tails).any(axis=(1, 2))] = Outcome.SPIKE
    return fits


def _fit(target: Target, start: Frames, power: float) -> Peaks:
    fits = variational.fit(target.to_power(power), start, np.random.default_rng(0))
    outcome = np.where(fits.found, Outcome.RUGGED, fits.outcome)
    return Peaks(fits.frames.widened(power**0.6), fits.height / power, outcome, fits.log_growth)


def _heaviest_rung(target: Target, start: Frames) -> Frames:
    """Of the peaks at some fixed scales around the starting ones, those with the most mass."""
    each = np.repeat(np.arange(len(start)), len(_RUNGS))
    moves = np.tile(_RUNGS, len(start))[:, None] * _scales(target)
    moved = Frames(start.centre[each] + moves, start.basis[each])
    rungs = holding(target.select(each), moved, target.logarithmic)
    mass = np.where(rungs.found, rungs.height + rungs.frames.log_volume, -np.inf)
    best = mass.reshape(len(start), -1).argmax(axis=1)
    return rungs.frames[np.arange(len(start)) * len(_RUNGS) + best].widened(0.5)


def _rise_and_loss(target: Target, start: Frames, ends: Peaks, chosen: Mask) -> Array:
    """(2, P) The log height that the chosen climbs gained, and the log mass that they lost, by
    leaving their starting scales."""
    scales, changes = _scales(target), np.zeros((2, len(start)))
    if (which := np.flatnonzero(chosen)).size:
        ends, held = ends[which], holding(target.select(which), start[which], scales)
        own, other = (
            each.frames.log_volume - np.log(each.frames.deviations[:, scales]).sum(axis=1)
            for each in (ends, held)
        )
        rise = ends.height - held.height
        changes[:, which] = np.where(held.found, [rise, other - own - rise], 0)
    return changes


def _scales(target: Target) -> Mask:
    return target.improper & target.logarithmic
