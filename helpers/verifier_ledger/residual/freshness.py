"""Refuse a log whose suites were plainly not fresh uniform draws.

Each check is one more bet, with a payoff whose mean is at most 1 on a fresh suite.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from verifier_ledger.errors import InputError
from verifier_ledger.residual.bets import first_crossing, log_wealth
from verifier_ledger.residual.episode import Episode, count_in, set_of

FALSE_REFUSAL = 1e-6
_ORDER_MATTERS = ("first_failure", "all_failures")
_REASONS = (
    "a task's suite is used again",
    "the same suite is used again and again",
    "the tests of each suite are in sorted order",
    "each suite shares far too many tests with the one before",
    "the suites favour the start of the pool",
    "the suites favour the end of the pool",
    "replacement is true, yet no suite draws a test twice",
)


def require_fresh_suites(episodes: Sequence[Episode]) -> None:
    """Raise `InputError`, with the reason, if the suites are implausible as fresh draws.

    A log of fresh suites is refused with a chance of at most `FALSE_REFUSAL`, whatever its length.
    """
    level = FALSE_REFUSAL / len(_REASONS)
    payoffs = np.array(list(_payoffs(episodes)))
    crossings = [first_crossing(log_wealth(check), level) for check in payoffs.T]
    found = [(at, reason) for at, reason in zip(crossings, _REASONS, strict=True) if at]
    if found:
        at, reason = min(found, key=lambda crossing: crossing[0])
        raise InputError(
            f"These suites are not fresh random draws: {reason}. That is plain by episode {at:,} "
            f"(task {episodes[at - 1].task_id!r}); fresh draws would be refused less than once in "
            f"{1 / FALSE_REFUSAL:,.0f} logs. An audit of this log could accuse an honest policy. "
            "Draw a new suite from the whole pool for every episode, and log each episode once, "
            "with its suite in the order drawn. If episodes ran side by side and finished in an "
            "order that depends on their results, put them in the order that they started."
        )


def _rare(happened: bool, log_chance: float) -> float:
    """Pay one over an upper bound on an event's chance if it happened. A sure event is no bet."""
    return 1.0 if log_chance >= 0 else happened * math.exp(min(-log_chance, 100.0))


def _payoffs(episodes: Sequence[Episode]) -> Iterator[tuple[float, ...]]:
    earlier: defaultdict[tuple[str | None, int], set[tuple[int, ...]]] = defaultdict(set)
    latest: dict[str | None, tuple[int, ...]] = {}
    for episode in episodes:
        suite, pool, size = episode.suite, episode.pool_size, len(episode.suite)
        if pool == 1 or (size == pool and not episode.replacement):
            yield (1.0,) * len(_REASONS)  # the whole pool: no bet on it can win or lose
            continue
        log_orders = math.lgamma(size + 1)
        log_distinct = _log_orderings(pool, size)
        log_suites = size * math.log(pool) if episode.replacement else log_distinct
        tests = tuple(sorted(suite))

        repeats = []
        for seen in (earlier[episode.task_id, size], earlier[None, size]):
            log_chance = math.log(len(seen)) + log_orders - log_suites if seen else 0.0
            repeats.append(_rare(tests in seen, log_chance))
            seen.add(tests)

        in_order = 1.0
        if episode.feedback in _ORDER_MATTERS:
            log_sets = _log_orderings(pool + (size - 1) * episode.replacement, size) - log_orders
            # The margin keeps rounding from making a bet of a sure event, as with two tests.
            in_order = _rare(suite in (tests, tests[::-1]), math.log(2.001) + log_sets - log_suites)

        before = set_of(latest.get(episode.task_id) or latest.get(None, ())) & ((1 << pool) - 1)
        overlap = count_in(before, suite) * pool / (before.bit_count() * size) if before else 1.0
        latest[episode.task_id] = latest[None] = suite

        lateness = 2 * sum(suite) / (size * (pool - 1))
        distinct = 1.0
        if episode.replacement and 1 < size <= pool:
            distinct = _rare(len(set(suite)) == size, log_distinct - log_suites)
        yield (*repeats, in_order, overlap, 2 - lateness, lateness, distinct)


def _log_orderings(pool: int, size: int) -> float:
    return math.lgamma(pool + 1) - math.lgamma(pool - size + 1) if size <= pool else -math.inf
