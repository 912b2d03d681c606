"""The exact law of a function that takes its randomness from a Draw."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from verifier_ledger.errors import InputError
from verifier_ledger.ledger.protocol import Draw

_MOST_DRAWS = 200  # stops a loop that draws until it succeeds, which has endless paths


class NotEnumerableError(InputError):
    """The protocol is too large, or not finite, so it has no exact ledger. It can still be run."""


class Outcomes:
    """Finds laws by calling a function once for each path through its draws, within a budget."""

    def __init__(self, max_states: int) -> None:
        self._max_states = max_states
        self._states = 0

    def spend(self, states: int) -> None:
        """Count states against the budget."""
        self._states += states
        if self._states > self._max_states:
            raise NotEnumerableError(
                f"The protocol has more than {self._max_states:,} states. Shrink it, raise "
                "max_states, or sample it with run_episodes."
            )

    def law(self, name: str, function: Callable[..., Any], *arguments: Any) -> dict[Any, float]:
        """Return each value that the function can return, with its positive probability."""
        law: dict[Any, float] = {}
        pending: list[tuple[int, ...]] = [()]
        self.spend(1)
        while pending:
            path = _Path(pending.pop(), pending, self.spend)
            value = function(*arguments, path)
            try:
                law[value] = law.get(value, 0.0) + path.chance
            except TypeError:
                raise NotEnumerableError(
                    f"{name} returned a {type(value).__name__}, which is not hashable. An exact "
                    "ledger needs values such as numbers, strings and tuples."
                ) from None
            # Randomness from elsewhere would give a wrong ledger silently, so look for it.
            if function(*arguments, _Path(path.taken, [], self.spend)) != value:
                raise NotEnumerableError(
                    f"{name} gave two different results for the same arguments and draws. An "
                    "exact ledger needs functions that keep no state, take all their randomness "
                    "from draw, and return values that compare by content."
                )
        return law


class _Path(Draw):
    """Follows a prefix of choices, then takes first options and queues the others."""

    def __init__(
        self, prefix: tuple[int, ...], pending: list[tuple[int, ...]], spend: Callable[[int], None]
    ) -> None:
        self.taken = prefix
        self.chance = 1.0
        self._position = 0
        self._pending = pending
        self._spend = spend

    @property
    def rng(self) -> np.random.Generator:
        raise NotEnumerableError(
            "draw.rng cannot be enumerated. Use draw.choice and draw.flip for an exact ledger."
        )

    def _index(self, count: int, weights: Sequence[float] | None) -> int:
        if self._position == len(self.taken):
            if self._position == _MOST_DRAWS:
                raise NotEnumerableError(f"One call made more than {_MOST_DRAWS:,} draws.")
            self._spend(count - 1)
            first, *others = (i for i in range(count) if weights is None or weights[i] > 0)
            self._pending.extend((*self.taken, other) for other in reversed(others))
            self.taken += (first,)
        index = self.taken[self._position]
        self._position += 1
        self.chance *= 1 / count if weights is None else weights[index] / sum(weights)
        return index
