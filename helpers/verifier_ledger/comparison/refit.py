"""Catch rates under many weightings of the groups, with every threshold refitted.

A bootstrap draw and a left-out group are both weightings. The counts of items by fold and score
are linear in the weights, so one sparse product serves a whole block of weightings.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from verifier_ledger.comparison.thresholds import ROUNDING, Design, Flags, Floats, Integers

Rule = Callable[..., tuple[Floats, Flags]]

BLOCK_CELLS = 2_000_000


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

    def _counts(self, counter: sparse.csc_array, weights: Floats) -> Floats:
        return np.asarray(counter @ weights).reshape(self.design.folds, -1, weights.shape[1])

    def _fit(
        self, good: Floats, allowed: Floats, near: Floats | float = 0.0
    ) -> tuple[Integers, Floats, Flags]:
        """Return each column's threshold level and tie chance, and whether clipping spoilt them.

        `good` holds the weight at or above each level, and `allowed` the weight to reject. Even
        plain ties are randomised at a level whose weight in `good` is below `near`.
        """
        column = np.arange(len(allowed))
        level = np.minimum((good <= allowed + ROUNDING).sum(axis=0), self.levels - 1)
        above = np.where(level > 0, good[level - 1, column], 0.0)
        chance = ((allowed - above) / np.maximum(good[level, column] - above, ROUNDING)).clip(0, 1)
        spoilt = (self.cut_above & (level == 0)) | (self.cut_below & (level == self.levels - 1))
        return level, chance * (self.design.randomise_ties | (good[level, column] < near)), spoilt

    def held_out(self, weights: Floats) -> tuple[Floats, Flags]:
        """Return `Refit.held_out`, and the weightings that clipping has spoilt."""
        good, bad = (self._counts(side, weights).cumsum(axis=1) for side in (self.good, self.bad))
        training = good.sum(axis=0) - good
        caught, spoilt = np.zeros(weights.shape[1]), np.zeros(weights.shape[1], dtype=bool)
        for others, own in zip(training, bad, strict=True):
            level, chance, clipped = self._fit(others, self.design.budget * others[-1])
            caught += _caught(own, level, chance)
            spoilt |= clipped
        total = bad[:, -1].sum(axis=0)
        defined = (training[:, -1] > 0).all(axis=0) & (total > 0)
        return caught / np.where(defined, total, np.nan), spoilt

    def bounds(self, weights: Floats, unseen: Floats) -> tuple[Floats, Flags]:
        """Return `Refit.bounds`, and the weightings that clipping has spoilt."""
        good, bad = (
            self._counts(side, weights).sum(axis=0).cumsum(axis=0) for side in (self.good, self.bad)
        )
        (unseen_good, unseen_bad), reach = unseen, self.design.reach * good[-1]
        allowed, wider = self.design.budget * np.array([good[-1], good[-1] + unseen_good])
        rules = (
            self._fit(good + unseen_good, wider),
            self._fit(good, allowed),
            self._fit(good, wider, near=wider + reach),
            self._fit(good, allowed, near=allowed + reach),
        )
        on_top, missed, underneath, found = (rule[:2] for rule in rules)
        strict = (
            _caught(bad, *on_top, gap_ties=True) / bad[-1],
            _caught(bad, *missed) / (bad[-1] + unseen_bad),
        )
        lenient = (
            np.where(wider >= good[-1], 1.0, _caught(bad, *underneath) / bad[-1]),
            (_caught(bad, *found) + unseen_bad) / (bad[-1] + unseen_bad),
        )
        return np.array([strict, lenient]), np.any([rule[2] for rule in rules], axis=0)


def _caught(bad: Floats, level: Integers, chance: Floats, gap_ties: bool = False) -> Floats:
    """Return the weight of bad items rejected. With `gap_ties`, those just under a level tie."""
    column = np.arange(len(level))
    sure, at_most = bad[2 * level, column], bad[2 * level + 1 + gap_ties, column]
    return np.asarray(sure + chance * (at_most - sure))


class Refit:
    """Refits one method's thresholds under any weights on the groups."""

    def __init__(self, scores: Floats, design: Design) -> None:
        self.scores, self._design = scores, design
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
        return _Tally(self.scores, self._design, -np.inf, np.inf)

    def held_out(self, weights: Floats) -> Floats:
        """Return the held-out catch rate for each column of `weights`.

        A weighting with no bad item, or with no good item to train on, gives NaN.
        """
        return self._exactly(_Tally.held_out, weights)

    def bounds(self, weights: Floats, unseen: Floats) -> Floats:
        """Return strict and lenient catch rates with one unseen item, and no fold held out.

        Each has a row for a good unseen item and one for a bad, whose weights are the rows of
        `unseen`, and a column for each column of the positive `weights`.

        Strict: the good item ties with the top score, and each bad item with the lowest good one
        at or above it. The bad item is missed. Lenient: the good item lies below every score, and
        the bad one is caught. Even plain ties are randomised near the budget, where that rule's
        catch rate jumps.
        """
        return self._exactly(_Tally.bounds, weights, unseen)

    def _exactly(self, rates_of: Rule, *columns: Floats) -> Floats:
        """Apply `rates_of` to the clipped scores, and to the whole ones where that falls short."""
        rates, spoilt = _in_blocks(rates_of, self._near, columns)
        if spoilt.any():
            again = [array[..., spoilt] for array in columns]
            rates[..., spoilt] = _in_blocks(rates_of, self._whole, again)[0]
        return rates


def _in_blocks(rates_of: Rule, tally: _Tally, columns: Sequence[Floats]) -> tuple[Floats, Flags]:
    parts = [
        rates_of(tally, *(array[..., block] for array in columns))
        for block in blocks(columns[0].shape[-1], tally.bad.shape[0])
    ]
    rates, spoilt = zip(*parts, strict=True)
    return np.concatenate(rates, axis=-1), np.concatenate(spoilt)
