"""Group bootstrap intervals, padded so that they keep their level in a small study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from tqdm import tqdm

from verifier_ledger.comparison.refit import Refit, blocks
from verifier_ledger.comparison.thresholds import Design, Floats

# A quantile is read off the draws only while this many of them lie beyond it.
FEWEST_IN_TAIL = 10


def lower_limit(draws: Floats, tail: float) -> Floats:
    """Return each row's `tail` quantile, extended on the normal scale where the draws run out."""
    readable = max(tail, FEWEST_IN_TAIL / draws.shape[-1])
    limit, middle = np.quantile(draws, [readable, 0.5], axis=-1)
    return np.asarray(middle - (middle - limit) * ndtri(tail) / ndtri(readable))


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Catch rates by method and draw. NaN marks a draw that lacks one of the labels.

    `strict` and `lenient` refit with the doubt about a threshold settled against the method and
    in its favour. `unseen_bad` is each draw's share for an unseen bad item, which every limit
    scores against itself.
    """

    plain: Floats
    strict: Floats
    lenient: Floats
    unseen_bad: Floats

    def catch_limits(self, tail: float) -> tuple[Floats, Floats]:
        """Return each method's lower and upper limit, each wrong with chance about `tail`."""
        seen = 1 - self.unseen_bad
        low = lower_limit(seen * np.nan_to_num(self.strict), tail)
        high = 1 - lower_limit(seen * np.nan_to_num(1 - self.lenient), tail)
        return low.clip(0, 1), high.clip(0, 1)

    def lower_differences(self, method: int, tail: float) -> Floats:
        """Return lower limits on the catch rate of `method` minus that of each method."""
        gaps = np.nan_to_num(self.strict[method] - self.lenient, nan=-1.0)
        return lower_limit((1 - self.unseen_bad) * gaps - self.unseen_bad, tail).clip(-1, 1)

    def plain_lower_differences(self, method: int, tail: float) -> Floats:
        """Return the same limits by the percentile bootstrap, with no padding."""
        rates = self.plain[:, ~np.isnan(self.plain[0])]
        return np.asarray(np.quantile(rates[method] - rates, tail, axis=-1))


def bootstrap(
    refits: Sequence[Refit], design: Design, draws: int, rng: np.random.Generator
) -> Bootstrap:
    """Resample whole groups. Every copy of a group stays in that group's fold."""
    training_share = 1 - 1 / design.folds
    unseen_bad = rng.beta(1, design.effective_items(design.bad), draws)
    unseen_good = rng.beta(1, training_share * design.effective_items(~design.bad), draws)
    unseen_good = np.minimum(unseen_good, 1 - 1e-9)
    rates = np.empty((3, len(refits), draws))
    with tqdm(total=draws * len(refits), desc="Draws", delay=5, leave=False, disable=None) as bar:
        for block in blocks(draws, design.groups):
            weights = _resample(design.groups, block.stop - block.start, rng)
            for method, refit in enumerate(refits):
                rates[:, method, block] = refit.catch_rates(weights, unseen_good[block])
                bar.update(weights.shape[1])
    return Bootstrap(rates[0], rates[1], rates[2], unseen_bad)


def _resample(groups: int, draws: int, rng: np.random.Generator) -> Floats:
    cells = rng.integers(groups, size=(draws, groups)) * draws + np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), minlength=groups * draws).reshape(groups, draws).astype(float)
