"""CPU time to certify a million episodes, lower bound included. The target is under 2 s."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import ttest_1samp

from verifier_ledger.ledger import certify

EPISODES = 1_000_000


def seconds(work: Callable[[], object]) -> float:
    """The median of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return sorted(times)[1]


def t_bound(true: np.ndarray, ghost: np.ndarray) -> object:
    """The usual asymptotic bound. It has no finite-sample guarantee, and ignores groups."""
    return ttest_1samp(true - ghost, 0.5, alternative="greater").confidence_interval()


def main() -> None:
    rng = np.random.default_rng(0)
    binary = (rng.random((2, EPISODES)) < [[0.8], [0.25]]).astype(float)
    fractional = rng.beta(4, 1, EPISODES), rng.beta(1, 3, EPISODES)
    names = [f"task-{episode // 4}" for episode in range(EPISODES)]
    cases = {
        "pass/fail": (binary, None),
        "fractional, all distinct": (fractional, None),
        "fractional, 250,000 named groups": (fractional, names),
    }
    print(f"| {EPISODES:,} episodes | Betting | Hoeffding | SciPy t interval (no guarantee) |")
    print("|---|---|---|---|")
    for case, (scores, groups) in cases.items():
        runs = [
            partial(certify, *scores, alphabet=2, groups=groups),
            partial(certify, *scores, alphabet=2, groups=groups, method="hoeffding"),
            partial(t_bound, *scores),
        ]
        print(f"| {case} | " + " | ".join(f"{seconds(run):.3f} s" for run in runs) + " |")


if __name__ == "__main__":
    main()
