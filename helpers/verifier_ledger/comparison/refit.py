"""Held-out catch rates under many weightings of the groups, with every threshold refitted.

A bootstrap draw and a left-out group are both weightings. The counts of items by fold and score
are linear in the weights, so one sparse product serves a whole block of weightings.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from verifier_ledger.comparison.thresholds import ROUNDING, Design, Flags, Floats, Integers

BLOCK_CELLS = 2_000_000
# A lenient refit rejects all ties if that exceeds the budget by at most this many standard errors.
LEEWAY = 1.5


def blocks(columns: int, rows: int) -> Iterator[slice]:
    """Cut `columns` into slices that keep an array of `rows` rows to a bounded size."""
    width = max(BLOCK_CELLS // rows, 1)
    return (slice(start, min(start + width, columns)) for start in range(0, columns, width))


class _Tally:
    """One method's items, counted by fold, score level and group.

    Scores are clipped to [floor, ceiling], which changes nothing while the threshold lies
    strictly between the two.
    """

    def __init__(self, scores: Floats, design: Design, floor: float, ceiling: float) -> None:
        self.design = design
        good = scores[~design.bad]
        clustering = len(good) / design.effective_items(~design.bad)
        self.variance = clustering * design.budget * (1 - design.budget)
        self.cut_above, self.cut_below = bool(ceiling < good.max()), bool(floor > good.min())
        # Good items cannot tell apart the scores above their highest, so those form one level.
        scores = np.clip(np.where(scores > good.max(), np.inf, scores), floor, ceiling)
        levels = np.unique(-np.append(scores[~design.bad], scores.max()))
        self.levels = len(levels)
        higher = np.searchsorted(levels, -scores)
        on_level = np.searchsorted(levels, -scores, side="right") - higher
        self.good = self._counter(~design.bad, higher, self.levels)
        # Bad items alternate between the gap above a level and the level itself.
        self.bad = self._counter(design.bad, 2 * higher + on_level, 2 * self.levels + 1)

    def _counter(self, chosen: Flags, bins: Integers, size: int) -> sparse.csc_array:
        group = self.design.group[chosen]
        cell = self.design.group_fold[group] * size + bins[chosen]
        shape = (self.design.folds * size, self.design.groups)
        return sparse.csc_array((np.ones(len(group)), (cell, group)), shape=shape)

    def catch_rates(self, weights: Floats, unseen: Floats) -> tuple[Floats, Flags]:
        """Return the rates of `Refit.catch_rates`, and the weightings that clipping has spoilt."""
        rates, spoilt = np.empty((3, len(unseen))), np.empty(len(unseen), dtype=bool)
        for block in blocks(weights.shape[1], self.bad.shape[0]):
            rates[:, block], spoilt[block] = self._block(weights[:, block], unseen[block])
        return rates, spoilt

    def _block(self, weights: Floats, unseen: Floats) -> tuple[Floats, Flags]:
        design, columns = self.design, weights.shape[1]
        good = np.asarray(self.good @ weights).reshape(design.folds, -1, columns).cumsum(axis=1)
        bad = np.asarray(self.bad @ weights).reshape(design.folds, -1, columns).cumsum(axis=1)
        training = good.sum(axis=0) - good
        total, bad_total = training[:, -1], bad[:, -1].sum(axis=0)
        fold, column = np.arange(design.folds)[:, None], np.arange(columns)
        caught, spoilt = np.empty((3, columns)), np.zeros(columns, dtype=bool)
        for row, share in enumerate((np.zeros(columns), unseen)):
            extra = total * share / (1 - share)
            allowed = design.budget * (total + extra)
            within = training <= (allowed - extra + ROUNDING)[:, None]
            level = np.minimum(within.sum(axis=1), self.levels - 1)
            spoilt |= self.cut_above & (level == 0).any(axis=0)
            spoilt |= self.cut_below & (level == self.levels - 1).any(axis=0)
            above = np.where(level > 0, training[fold, level - 1, column] + extra, 0.0)
            tied = np.maximum(training[fold, level, column] + extra - above, ROUNDING)
            chance = design.randomise_ties * np.maximum(allowed - above, 0.0) / tied
            sure, at_most = bad[fold, 2 * level, column], bad[fold, 2 * level + 1, column]
            caught[row] = (sure + chance * (at_most - sure)).sum(axis=0)
            if row == 0:
                near = above + tied <= allowed + LEEWAY * np.sqrt(self.variance * total)
                caught[2] = (sure + np.where(near, 1, chance) * (at_most - sure)).sum(axis=0)
        defined = (total > 0).all(axis=0) & (bad_total > 0)
        return caught / np.where(defined, bad_total, np.nan), spoilt


class Refit:
    """Refits one method's thresholds under any weights on the groups."""

    def __init__(self, scores: Floats, design: Design) -> None:
        self._scores, self._design = scores, design
        good = np.sort(scores[~design.bad])[::-1]
        rank = design.budget * len(good)
        clustering = len(good) / design.effective_items(~design.bad)
        reach = min(6 * math.sqrt(rank * clustering), 2 * rank + 8) + 2
        # Only scores near the budget's quantile are likely thresholds, so the rest are lumped.
        higher = good[good > good[max(int(rank - reach), 0)]]
        lower = good[good < good[min(int(rank + reach), len(good) - 1)]]
        ceiling = higher[-1] if len(higher) and higher[-1] < good[0] else np.inf
        self._near = _Tally(scores, design, lower[0] if len(lower) else -np.inf, ceiling)

    @cached_property
    def _whole(self) -> _Tally:
        return _Tally(self._scores, self._design, -np.inf, np.inf)

    def catch_rates(self, weights: Floats, unseen: Floats) -> Floats:
        """Return plain, strict and lenient held-out catch rates for each column of `weights`.

        The strict refit hands a share `unseen` of every training set to an extra good item at the
        top score. The lenient one is given `LEEWAY` at ties. A weighting with no bad item, or with
        no good item to train on, gives NaN.
        """
        rates, spoilt = self._near.catch_rates(weights, unseen)
        if spoilt.any():
            rates[:, spoilt] = self._whole.catch_rates(weights[:, spoilt], unseen[spoilt])[0]
        return rates
