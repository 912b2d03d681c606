"""Exact counts of ordered draws from an urn of `size` tests, of which `marked` are marked."""

import functools
import math
from collections.abc import Sequence

# Entry x is the chance that a count equals x. At the size of a suite, lists beat NumPy.
Chances = Sequence[float]


def orderings(size: int, draws: int, replacement: bool) -> int:
    """Count the ordered draws."""
    return int(size**draws) if replacement else math.perm(size, draws)


@functools.lru_cache(maxsize=1024)
def ways(size: int, marked: int, draws: int, replacement: bool) -> tuple[int, ...]:
    """Count the ordered draws that hold 0, 1, ..., `draws` marked tests."""
    with_marked, without, placings = [1], [1], [1]
    for drawn in range(draws):
        used = 0 if replacement else drawn
        with_marked.append(with_marked[-1] * (marked - used))
        without.append(without[-1] * (size - marked - used))
        placings.append(placings[-1] * (draws - drawn) // (drawn + 1))
    return tuple(placings[x] * with_marked[x] * without[draws - x] for x in range(draws + 1))


@functools.lru_cache(maxsize=1 << 15)
def urn(size: int, marked: int, draws: int, replacement: bool) -> Chances:
    """Return the law of the number of marked tests drawn: binomial or hypergeometric."""
    total = orderings(size, draws, replacement)
    return tuple([count / total for count in ways(size, marked, draws, replacement)])
