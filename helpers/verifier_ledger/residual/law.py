"""The law of the hidden suite given the legal feedback.

It is uniform on the ordered suites that would have produced the same feedback. Each class below
counts those suites for some kinds of feedback, and `count` returns the exact law of the number of
suite positions that hold a test of a given set. The book's theory page derives them.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from verifier_ledger.residual.episode import Episode, count_in, set_of
from verifier_ledger.residual.feedback import disclose
from verifier_ledger.residual.urns import Chances, orderings, urn, ways

# Beyond these the law is conditioned on the suite's count in every cell, which tells more than
# the feedback did. That costs power and never validity.
MAX_TERMS = 256
MAX_STEPS = 2_000


@dataclass(frozen=True)
class NestedLaw:
    """Pinned tests, and free positions drawn level by level from sets that only grow."""

    pinned: Sequence[int]
    levels: Sequence[tuple[int, int]]  # (allowed set, positions)
    replacement: bool

    def count(self, tests: int) -> Chances:
        urns = [(a.bit_count(), (a & tests).bit_count(), draws) for a, draws in self.levels]
        known = count_in(tests, self.pinned)
        return _nested_count(tuple(urns), known, len(self.pinned) - known, self.replacement)


@functools.lru_cache(maxsize=1 << 15)
def _nested_count(
    urns: tuple[tuple[int, int, int], ...], hits: int, misses: int, replacement: bool
) -> Chances:
    chances = urn(*urns[0], replacement) if urns else (1.0,)
    for size, marked, draws in urns[1:]:
        drawn = len(chances) - 1
        grown = [0.0] * (drawn + draws + 1)
        for x, chance in enumerate(chances):
            if chance:
                # Every earlier draw came from inside this set, so it has left this urn too.
                left = (size, marked) if replacement else (size - drawn, marked - x)
                for total, more in enumerate(urn(*left, draws, replacement), x):
                    grown[total] += chance * more
        chances = grown
    return (*[0.0] * hits, *chances, *[0.0] * misses)


@dataclass(frozen=True)
class SignedLaw:
    """Inclusion and exclusion: a signed sum of draws that stay inside one set each."""

    terms: dict[int, int]  # allowed set -> coefficient
    draws: int
    replacement: bool

    def count(self, tests: int) -> Chances:
        suites = [0] * (self.draws + 1)  # whole numbers, so that the signs cancel exactly
        for allowed, sign in self.terms.items():
            marked = (allowed & tests).bit_count()
            inside = ways(allowed.bit_count(), marked, self.draws, self.replacement)
            suites = [so_far + sign * more for so_far, more in zip(suites, inside, strict=True)]
        total = sum(suites)
        return [count / total for count in suites]


_Needs = tuple[int, ...]
_Step = tuple[_Needs, _Needs, float]  # state before a cell, state after it, share of the latter


@dataclass(frozen=True)
class CellLaw:
    """A walk through the cells that shares out the suite's positions among them.

    A state is how many positions some sets still need, starting with the whole pool.
    """

    cells: Sequence[int]
    steps: Sequence[Sequence[_Step]]
    replacement: bool
    coarsened: bool = False

    def count(self, tests: int) -> Chances:
        laws = {self.steps[0][0][0]: [1.0]}
        for cell, steps in zip(self.cells, self.steps, strict=True):
            size, marked = cell.bit_count(), (cell & tests).bit_count()
            reached: dict[_Needs, list[float]] = {}
            for before, after, share in steps:
                earlier, draws = laws[before], before[0] - after[0]
                grown = reached.setdefault(after, [0.0] * (len(earlier) + draws))
                for x, chance in enumerate(urn(size, marked, draws, self.replacement)):
                    if weight := share * chance:
                        for total, more in enumerate(earlier, x):
                            grown[total] += weight * more
            laws = reached
        (chances,) = laws.values()
        return chances


SuiteLaw = NestedLaw | SignedLaw | CellLaw


def suite_law(episode: Episode) -> SuiteLaw:
    """Return the law of the episode's suite given its attempts and their legal feedback."""
    if episode.feedback == "verdict":
        return _given_verdicts(episode) or _given_cell_counts(episode)
    if episode.feedback == "count":
        return _given_counts(episode) or _given_cell_counts(episode)
    return _given_named_failures(episode)


def disclosed(law: SuiteLaw) -> int:
    """Return the set of tests that the feedback named."""
    return set_of(law.pinned) if isinstance(law, NestedLaw) else 0


def _given_named_failures(episode: Episode) -> NestedLaw:
    suite = episode.suite
    pinned: dict[int, int] = {}  # position -> test
    vouched = []  # each attempt passes every position before its `end` that is not pinned
    for attempt in episode.attempts if episode.feedback != "none" else ():
        failures = disclose(episode.feedback, attempt, suite).failures
        pinned.update(failures)
        stops = failures and episode.feedback == "first_failure"
        vouched.append((failures[0][0] if stops else len(suite), attempt))

    allowed = (1 << episode.pool_size) - 1
    if not episode.replacement:
        allowed &= ~set_of(pinned.values())
    levels, end = [], len(suite)
    for start, attempt in [*sorted(vouched, reverse=True), (0, 0)]:
        if free := end - start - sum([start <= at < end for at in pinned]):
            levels.append((allowed, free))
        allowed, end = allowed & attempt, start
    return NestedLaw(list(pinned.values()), levels[::-1], episode.replacement)


def _given_verdicts(episode: Episode) -> SignedLaw | None:
    allowed, failed = (1 << episode.pool_size) - 1, []
    for attempt in episode.attempts:
        if disclose("verdict", attempt, episode.suite).all_passed:
            allowed &= attempt
        else:
            failed.append(attempt)
    terms = {allowed: 1}
    for attempt in failed:  # take away the suites that it would have passed
        merged = defaultdict(int, terms)
        for inside, sign in terms.items():
            merged[inside & attempt] -= sign
        terms = {inside: sign for inside, sign in merged.items() if sign}
        if len(terms) > MAX_TERMS:
            return None
    return SignedLaw(terms, len(episode.suite), episode.replacement)


def cells_of(episode: Episode) -> list[int]:
    """Split the pool into the sets of tests that no attempt tells apart."""
    cells = [(1 << episode.pool_size) - 1]
    for attempt in episode.attempts:
        cells = [part for cell in cells for part in (cell & ~attempt, cell & attempt) if part]
    return cells


def _given_counts(episode: Episode) -> CellLaw | None:
    pool, cells = (1 << episode.pool_size) - 1, cells_of(episode)
    # The feedback fixes how many positions fall in each of these sets.
    fixed = [pool, *dict.fromkeys(part for a in episode.attempts for part in (a, pool & ~a))]
    suites = {tuple([count_in(tests, episode.suite) for tests in fixed]): 1}
    ahead, steps, work = pool, [], 0
    for cell in cells:
        ahead &= ~cell
        size = cell.bit_count()
        feeds = [index for index, tests in enumerate(fixed) if cell & tests]
        closes = [index for index in feeds if not ahead & fixed[index]]
        moves, reached = [], defaultdict[_Needs, int](int)
        for needs, count in suites.items():
            most = min(map(needs.__getitem__, feeds))
            least = max(map(needs.__getitem__, closes)) if closes else 0
            for draws in range(least, (most if episode.replacement else min(most, size)) + 1):
                if (work := work + 1) > MAX_STEPS:
                    return None
                lowered = list(needs)
                for index in feeds:
                    lowered[index] -= draws
                left = tuple(lowered)
                fillings = math.comb(needs[0], draws) * orderings(size, draws, episode.replacement)
                moves.append((needs, left, count * fillings))
                reached[left] += count * fillings
        steps.append([(needs, left, count / reached[left]) for needs, left, count in moves])
        suites = reached
    return CellLaw(cells, steps, episode.replacement)


def _given_cell_counts(episode: Episode) -> CellLaw:
    cells, left, steps = cells_of(episode), len(episode.suite), []
    for cell in cells:
        before, left = left, left - count_in(cell, episode.suite)
        steps.append([((before,), (left,), 1.0)])
    return CellLaw(cells, steps, episode.replacement, coarsened=True)
