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
_RUNGS = np.arange(-10.0, 7, 2)
# Weights have no finite variance once a spike's height rises as fast as its mass falls.
_STEEP = 0.75
_SOME, _SAMPLED = 0.05, 32


def can_mislead(target: Target) -> bool:
    """Whether the densities have room for a fit beside a scale, and no hierarchy's necks."""
    return target.dimension > 2 and not (target.improper_scales.all() or target.hierarchical)


def smoothed(target: Target, start: Frames, peaks: Peaks, *, exact: bool) -> Peaks:
    """The climbs from ``start``, with variational fits for those that were misled.

    Unless all values are ``exact``, climbs also stall on level stretches, which are no kinks; and
    endless spikes are so many that finite ones are sought only if they are common.
    """
    if not target.improper_scales.any():
        return peaks
    if not exact:
        some = np.arange(0, len(start), -(-len(start) // _SAMPLED) or 1)
        if _in_spikes(target.select(some), start[some], peaks[some]).sum() <= _COMMON * len(some):
            return peaks
    spikes = _in_spikes(target, start, peaks)
    common = np.mean(spikes | (exact & (peaks.outcome == Outcome.STALLED))) > _COMMON
    if not (which := np.flatnonzero(spikes | (common & (peaks.outcome != Outcome.EMPTY)))).size:
        return peaks
    target, start = target.select(which), start[which]
    ends = climb(target, start, spacing=1.0)
    fallen = ~ends.found | _in_spikes(target, start, ends)
    near = Frames(
        np.where(fallen[:, None], start.centre, ends.frames.centre),
        np.where(fallen[:, None, None], start.basis, ends.frames.basis),
    )
    fits = _fit(target, near, _POWER)
    # An exact fit of all the observations leaves a spike that is endless.
    doubtful = _is_deep(target, start, fits)
    if (again := np.flatnonzero(_in_spikes(target, start, fits, _LIGHT / 2))).size:
        own = target.select(again)
        fits = fits.replaced(again, _fit(own, _heaviest_rung(own, start[again]).frames, 1.0))
    _mark_endless(target, fits, doubtful[:, None] & target.improper_scales)
    return peaks.replaced(which, fits)


@np.errstate(all="ignore")
def has_steep_spikes(target: Target, start: Frames) -> bool:
    """Whether finite spikes are common, and so steep that importance sampling would lose mass."""
    if not target.improper_scales.any() and target.logarithmic.any():
        return False
    peaks = climb(target, start)
    spikes = (peaks.outcome == Outcome.SPIKE) & target.improper_scales.any()
    rise, loss = _rise_and_loss(target, start, peaks, spikes)
    light = loss > _LIGHT
    if light.mean() > _COMMON and np.median(rise[light] / loss[light]) > _STEEP:
        return True
    # A scale that varies with a predictor makes spikes along no axis, which `smoothed` leaves.
    left = np.flatnonzero(smoothed(target, start, peaks, exact=False).outcome == Outcome.SPIKE)
    if len(left) <= _SOME * len(start):
        return False
    fits = _fit(target.select(left), start[left], 1.0)
    _mark_endless(target.select(left), fits, target.improper[None])
    return bool(np.count_nonzero(fits.found) > _SOME * len(start))


def _fit(target: Target, start: Frames, power: float) -> Peaks:
    fits = variational.fit(target.to_power(power), start.widened(0.5), np.random.default_rng(0))
    outcome = np.where(fits.found, Outcome.RUGGED, fits.outcome)
    return Peaks(fits.frames.widened(power**0.6), fits.height / power, outcome, fits.log_growth)


def _mark_endless(target: Target, fits: Peaks, suspects: Mask) -> None:
    """Call the fits spikes whose tail is endless along one of their (P|1, d) ``suspects``."""
    tails, held = (fits.found[:, None] & suspects)[:, :, None], target.proper_scales
    fits.outcome[endless_tails(target, fits, tails, held=held).any(axis=(1, 2))] = Outcome.SPIKE


def _is_deep(target: Target, start: Frames, ends: Peaks) -> Mask:
    drift = np.abs(ends.frames.centre - start.centre)[:, target.improper_scales].max(axis=1)
    return (ends.outcome == Outcome.SPIKE) | (ends.found & (drift > _DEEP))


def _in_spikes(target: Target, start: Frames, ends: Peaks, light: float = _LIGHT) -> Mask:
    """Which climbs or fits may have left the mass behind."""
    # Free degrees of freedom can fall so low that a spike hardly loses mass.
    sure = (ends.outcome == Outcome.SPIKE) & target.proper_scales.any()
    loss = _rise_and_loss(target, start, ends, _is_deep(target, start, ends) & ~sure)[1]
    return np.asarray(sure | (loss > light))


def _heaviest_rung(target: Target, start: Frames) -> Peaks:
    """Of the peaks at some fixed scales around the starting ones, those with the most mass."""
    each = np.repeat(np.arange(len(start)), len(_RUNGS))
    moves = np.tile(_RUNGS, len(start))[:, None] * target.improper_scales
    moved = Frames(start.centre[each] + moves, start.basis[each])
    rungs = holding(target.select(each), moved, target.logarithmic)
    mass = np.where(rungs.found, rungs.height + rungs.frames.log_volume, -np.inf)
    best = mass.reshape(len(start), -1).argmax(axis=1)
    return rungs[np.arange(len(start)) * len(_RUNGS) + best]


def _rise_and_loss(target: Target, start: Frames, ends: Peaks, chosen: Mask) -> Array:
    """(2, P) The log height that the chosen climbs gained, and the log mass that they lost, by
    leaving their starting scales."""
    scales, changes = target.improper_scales, np.zeros((2, len(start)))
    if (which := np.flatnonzero(chosen)).size:
        target, start, ends = target.select(which), start[which], ends[which]
        # With free degrees of freedom, an outlier leaves little mass at the starting scale too.
        free = target.proper_scales.any()
        held = _heaviest_rung(target, start) if free else holding(target, start, scales)
        own, other = (
            each.frames.log_volume - np.log(each.frames.deviations[:, scales]).sum(axis=1)
            for each in (ends, held)
        )
        rise = ends.height - held.height
        changes[:, which] = np.where(held.found, [rise, other - own - rise], 0)
    return changes
