"""Holding a shared proposal against the far ends of its densities' ridges.

As a scale grows, locations spread and drift with it. A mixture fitted to its own points can lose
a few per cent of the mass out there, and neither its weights nor its errors show it.
"""

from dataclasses import replace

import numpy as np

from pbf.samplers.adaptation import Proposal
from pbf.samplers.fitting import refit, side_by_side
from pbf.samplers.importance import UNCOVERED
from pbf.samplers.margins import Margins
from pbf.samplers.mixture import Mixture
from pbf.samplers.target import Array, Target
from pbf.samplers.weights import log_mean, normalised

_PILOTS, _REPAIRS = 16, 2
_MOST_MISSED, _REPAIR_SHARE = 0.002, 0.15


def with_ridges(
    target: Target, proposal: Proposal, rng: np.random.Generator
) -> tuple[Proposal, bool]:
    """The proposal with components for what it missed along its first axis; and if it covers."""
    d, mixture = target.dimension, proposal.mixture
    axis = (np.arange(d) == proposal.order[0]) & target.logarithmic
    # In two coordinates a few components follow any ridge, and a margin has none.
    if d < 3 or target.averaging or not (axis.any() and mixture.flare.size):
        return proposal, True
    for repairs in range(_REPAIRS + 1):
        pilots = rng.permutation(len(proposal.frames))[:_PILOTS]
        own, frames = target.select(pilots), proposal.frames[pilots]
        points, log_weights = Margins(own, frames, axis, rng).ladder()
        log_mass = log_mean(log_weights) - frames.log_volume
        log_density = own(points, np.arange(len(pilots))) - log_mass[:, None]
        standard = side_by_side(frames.standardise(points))
        excess = log_density.ravel() - mixture.defended().log_density(standard)
        weights = normalised(log_weights).ravel() / len(pilots)
        missed = weights[excess > np.log(UNCOVERED)].sum()
        if missed < _MOST_MISSED or repairs == _REPAIRS:
            break
        light = excess > np.log(UNCOVERED / 10)
        added = _component(mixture, standard[:, light], weights[light] / weights[light].sum())
        mixture = mixture.joined(added, _REPAIR_SHARE)
    return proposal.with_mixture(mixture), bool(missed < 2 * _MOST_MISSED)


def _component(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """One component for these points, which flares along the first axis alone."""
    heaviest = mixture[np.array([np.argmax(mixture.shares)])]
    start = replace(heaviest, shares=np.ones(1), flare=heaviest.flare[:, :, :1])
    fitted = refit(start, points, weights, steps=12)
    others = mixture.flare.shape[2] - 1
    return replace(fitted, flare=np.pad(fitted.flare, ((0, 0), (0, 0), (0, others))))
