"""Fully labelled streams that a partly labelled log could have come from."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from verifier_ledger.savings.log import Floats, WeightedLog

MOST_BANDS = 20


def _bands(log: WeightedLog, donor: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Cut the scores into bands that share the donors evenly. Equal scores stay together."""
    scores = log.weak[donor]
    if scores.size == 0:
        return np.zeros(log.weak.size, dtype=np.intp)
    count = int(np.clip(np.sqrt(scores.size) / 2, 1, MOST_BANDS))
    values = np.unique(scores)
    # A value that is tied enough to fill a band gets one to itself.
    marks = np.searchsorted(values, np.quantile(scores, np.arange(count) / count, method="lower"))
    marks, repeats = np.unique(marks, return_counts=True)
    starts = np.union1d(marks, marks[repeats > 1] + 1)
    starts = starts[(starts > 0) & (starts < values.size)]
    return np.searchsorted((values[starts - 1] + values[starts]) / 2, log.weak)


def _band_counts(
    log: WeightedLog, donor: NDArray[np.bool_], band: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return the effective numbers of good and of bad labels behind each band's unlabelled rows."""
    bands = int(band.max()) + 1
    band, stands_for = band[donor], log.weight[donor] - 1
    # Rows of one problem count as one label, as if they always agreed.
    cells, cell = np.unique(log.group[donor] * bands + band, return_inverse=True)
    squares = np.bincount(cells % bands, np.bincount(cell, stands_for) ** 2, bands)
    total = np.bincount(band, stands_for, bands)
    good = np.bincount(band, stands_for * log.good[donor], bands)
    scale = total / np.where(squares > 0, squares, 1)
    return good * scale, (total - good) * scale


def plausible_streams(
    log: WeightedLog, length: int, random: np.random.Generator
) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
    """Yield streams of about `length` scores and labels, without end.

    Each resamples the log's problems and keeps their order, so that drift stays in it. Known
    labels stand. A blank one is drawn at its band's pass rate, which is itself drawn anew for each
    stream, so that the streams differ by as much as the labels leave open.
    """
    # A row that was sure to be labelled says nothing about the rows that were not.
    donor = log.weight > 1
    band = _bands(log, donor)
    good, bad = _band_counts(log, donor, band)
    groups = int(log.group.max()) + 1
    drawn = max(round(groups * length / log.weak.size), 1)
    while True:
        picked = random.integers(groups, size=min(drawn, groups))
        if drawn > groups:  # a longer stream must not average away the log's own sampling error
            picked = random.choice(picked, drawn)
        copies = np.bincount(picked, minlength=groups)
        rows = np.repeat(np.arange(log.weak.size), copies[log.group])
        guessed = random.random(rows.size) < random.beta(good + 0.5, bad + 0.5)[band[rows]]
        yield log.weak[rows], np.where(log.labelled[rows], log.good[rows], guessed)
