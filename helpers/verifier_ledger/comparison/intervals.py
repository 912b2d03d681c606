"""Intervals from a Bayesian bootstrap of groups, beside those of the plain bootstrap.

The plain one errs too often for two reasons, and each has its remedy here. It never draws a kind
of item that the sample lacks, so every draw gets an unseen one. And it underrates a method whose
ROC curve has a corner at the budget, so a limit moves out by an allowance for the curve's bend.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from tqdm import tqdm

from verifier_ledger.comparison.refit import Refit, blocks
from verifier_ledger.comparison.thresholds import Design, Floats, in_sample_catch_rate

# A quantile is read off the draws only while this many of them lie beyond it.
FEWEST_IN_TAIL = 10
# The allowance is this share of the bend, but at most this share of the limit's own margin.
# Together they keep the level at a corner of any angle in large samples, which a test computes.
SHARE_OF_BEND, SHARE_OF_MARGIN = 0.4, 0.5


def lower_limit(draws: Floats, tail: float, bends: Floats | float = 0.0) -> Floats:
    """Return each row's `tail` quantile, less the allowance for a bend in its rival's curve.

    Where the draws run out, the quantile is extended on the normal scale.
    """
    readable = max(tail, FEWEST_IN_TAIL / draws.shape[-1])
    limit, middle = np.quantile(draws, [readable, 0.5], axis=-1, method="weibull")
    margin = (middle - limit) * ndtri(tail) / ndtri(readable)
    return np.asarray(middle - margin - np.minimum(SHARE_OF_BEND * bends, SHARE_OF_MARGIN * margin))


def bend(scores: Floats, design: Design) -> float:
    """Return how far a method's ROC curve at the budget stands above a chord around the budget."""
    budget = design.budget
    ends = [max(budget - design.reach, 0), min(budget + design.reach, 1)]
    *at_ends, at_budget = (in_sample_catch_rate(scores, design.bad, b) for b in (*ends, budget))
    return max(at_budget - float(np.interp(budget, ends, at_ends)), 0.0)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Catch rates by method and draw, and each method's bend.

    `plain` is the held-out rate on resampled groups, or NaN if they lack one of the labels.
    `strict` and `lenient` are of the Bayesian draws, with the unseen item counted against the
    method and for it. Their first axis is that item's label, and a limit takes the worse.
    """

    plain: Floats
    strict: Floats
    lenient: Floats
    bends: Floats

    def catch_limits(self, tail: float) -> tuple[Floats, Floats]:
        """Return each method's lower and upper limit, each wrong with chance about `tail`."""
        low = lower_limit(self.strict.min(axis=0), tail)
        high = -lower_limit(-self.lenient.max(axis=0), tail, self.bends)
        return low.clip(0, 1), high.clip(0, 1)

    def lower_differences(self, method: int, tail: float) -> Floats:
        """Return lower limits on the catch rate of `method` minus that of each method."""
        gaps = (self.strict[:, [method]] - self.lenient).min(axis=0)
        return lower_limit(gaps, tail, self.bends).clip(-1, 1)

    def plain_lower_differences(self, method: int, tail: float) -> Floats:
        """Return the same limits by the percentile bootstrap."""
        rates = self.plain[:, ~np.isnan(self.plain[0])]
        return np.asarray(np.quantile(rates[method] - rates, tail, axis=-1))


def bootstrap(
    refits: Sequence[Refit], design: Design, draws: int, rng: np.random.Generator
) -> Bootstrap:
    """Resample whole groups, and reweigh them. Every copy of a group stays in that group's fold."""
    copy_rng, weight_rng = rng.spawn(2)
    # The unseen item stands for a group, as large as the one that a random item is in.
    sizes = [side.sum() / design.effective_items(side) for side in (~design.bad, design.bad)]
    unseen = np.outer(sizes, weight_rng.standard_exponential(draws))
    plain, bounds = np.empty((len(refits), draws)), np.empty((2, 2, len(refits), draws))
    with tqdm(total=draws * len(refits), desc="Draws", delay=5, leave=False, disable=None) as bar:
        for block in blocks(draws, design.groups):
            count = block.stop - block.start
            copies = _resample(design.groups, count, copy_rng)
            weights = weight_rng.standard_exponential((count, design.groups)).T.copy()
            for method, refit in enumerate(refits):
                plain[method, block] = refit.held_out(copies)
                bounds[..., method, block] = refit.bounds(weights, unseen[:, block])
                bar.update(count)
    bends = np.array([bend(refit.scores, design) for refit in refits])
    return Bootstrap(plain, bounds[0], bounds[1], bends)


def _resample(groups: int, draws: int, rng: np.random.Generator) -> Floats:
    cells = rng.integers(groups, size=(draws, groups)) * draws + np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), minlength=groups * draws).reshape(groups, draws).astype(float)
