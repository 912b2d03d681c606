"""Thresholds within a false-rejection budget, fitted on some folds and scored on another."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]

# 0.29 * 100 falls just short of 29 in floating point, and must still allow 29 rejections.
ROUNDING = 1e-9
# A false-rejection rate within this many standard errors of the budget counts as near it.
REACH = 4


@dataclass(frozen=True, eq=False)
class Design:
    """The items' labels and groups, the groups' folds, and the rule that fits a threshold."""

    bad: Flags
    group: Integers
    group_fold: Integers
    budget: float
    randomise_ties: bool

    @property
    def groups(self) -> int:
        return len(self.group_fold)

    @property
    def folds(self) -> int:
        return int(self.group_fold.max()) + 1

    @cached_property
    def reach(self) -> float:
        """How far a false-rejection rate may lie from the budget and still be near it."""
        return REACH * math.sqrt(self.budget * (1 - self.budget) / self.effective_items(~self.bad))

    def effective_items(self, chosen: Flags) -> float:
        """Return how many independent items the chosen ones are worth if groups move as one."""
        sizes = np.bincount(self.group[chosen]).astype(float)
        return float(sizes.sum() ** 2 / (sizes**2).sum())


def assign_folds(bad: Flags, group: Integers, folds: int, rng: np.random.Generator) -> Integers:
    """Deal shuffled groups to folds in turn, so that each fold gets its share of both labels."""
    groups = int(group.max()) + 1
    has_bad = np.bincount(group[bad], minlength=groups) > 0
    has_good = np.bincount(group[~bad], minlength=groups) > 0
    order = rng.permutation(groups)
    order = order[np.argsort((has_bad.astype(int) - has_good)[order], kind="stable")]
    fold = np.empty(groups, dtype=np.intp)
    fold[order] = np.arange(groups) % folds
    return fold


def fit_threshold(good: Floats, budget: float, randomise_ties: bool = True) -> tuple[float, float]:
    """Return the lowest threshold within the budget, and the chance of rejecting a score on it."""
    allowed = budget * len(good)
    threshold = np.sort(good)[::-1][min(int(allowed + ROUNDING), len(good) - 1)]
    spare = max(allowed - np.sum(good > threshold), 0.0)
    return float(threshold), float(spare / np.sum(good == threshold)) if randomise_ties else 0.0


def rejections(scores: Floats, threshold: float, tie_chance: float) -> Floats:
    """Return each item's chance of being rejected."""
    return np.asarray((scores > threshold) + tie_chance * (scores == threshold), dtype=float)


def in_sample_catch_rate(scores: Floats, bad: Flags, budget: float) -> float:
    """Return the share of bad items caught, with ties randomised and no item held out."""
    return float(rejections(scores[bad], *fit_threshold(scores[~bad], budget)).mean())


def held_out_rejections(scores: Floats, design: Design) -> Floats:
    """Return each item's chance of rejection under the threshold fitted without its fold."""
    fold = design.group_fold[design.group]
    rejected = np.empty(len(scores))
    for held_out in range(design.folds):
        good = scores[(fold != held_out) & ~design.bad]
        rule = fit_threshold(good, design.budget, design.randomise_ties)
        rejected[fold == held_out] = rejections(scores[fold == held_out], *rule)
    return rejected
