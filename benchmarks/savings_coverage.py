"""Coverage of the pass-rate and saving intervals on real streams, with labels hidden unevenly.

Each stream is the population. A trial draws its problems with replacement into a log, labels
scores below the median ten times as often as the rest, and asks whether the intervals hold the
population's pass rate and the dispatcher's mean saving on fully labelled logs of that size.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import verifier_ledger as vl

STREAMS = ("math_prm", "hotpotqa_judge", "gsm8k_agreement", "mmlupro_prm")
ROWS, TARGET = 3000, 0.05


def draw_log(stream: pd.DataFrame, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw whole problems. In these streams every problem has the same number of rows."""
    problems = stream["problem_id"].nunique()
    size = len(stream) // problems
    drawn = random.integers(problems, size=ROWS // size)
    rows = (drawn[:, None] * size + np.arange(size)).ravel()
    weak, strong = (stream[column].to_numpy()[rows] for column in ("weak", "strong"))
    return {"weak": weak, "strong": strong, "groups": np.arange(len(rows)) // size}


def hide_labels(log: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
    chance = np.where(log["weak"] < np.median(log["weak"]), 0.5, 0.05)
    strong = np.where(random.random(len(chance)) < chance, log["strong"], np.nan)
    return log | {"strong": strong, "label_probability": chance}


def holds(intervals: list[tuple[float, float]], truths: float | list[float]) -> str:
    low, high = np.transpose(intervals)
    return f"{np.mean((low <= truths) & (truths <= high)):.1%} | {np.mean(high - low):.3f}"


def study(stream: pd.DataFrame, rate_trials: int, saving_trials: int) -> str:
    random = np.random.default_rng(0)
    truth = stream["strong"].mean()
    rates = [
        vl.estimate_pass_rate(**hide_labels(draw_log(stream, random), random))
        for _ in range(rate_trials)
    ]
    targets = {"alpha": TARGET, "beta": TARGET}
    full = pd.concat(
        vl.estimate_saving(**draw_log(stream, random), **targets, draws=5, seed=seed).options
        for seed in range(16)
    )
    true_saving = full.groupby("option")["saving"].mean()
    savings = [
        vl.estimate_saving(**hide_labels(draw_log(stream, random), random), **targets, seed=seed)
        for seed in range(saving_trials)
    ]
    truths = [true_saving[saving.dispatcher] for saving in savings]
    bias = np.mean([saving.saving for saving in savings]) - np.mean(truths)
    return (
        f"{np.mean([rate.labelled_only for rate in rates]) - truth:+.3f} | "
        f"{np.mean([rate.estimate for rate in rates]) - truth:+.3f} | "
        f"{holds([rate.interval for rate in rates], truth)} | {bias:+.3f} | "
        f"{holds([saving.saving_interval for saving in savings], truths)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, default=Path("../shared/data"))
    parser.add_argument("--rate-trials", type=int, default=2000)
    parser.add_argument("--saving-trials", type=int, default=30)
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    options = parser.parse_args()
    print(
        "| Stream | Bias, labelled rows alone | Bias of the pass rate | Covered | Width "
        "| Bias of the saving | Covered | Width |\n" + "|---" * 8 + "|"
    )
    for name in options.streams:
        stream = pd.read_csv(options.sources / "weak-strong" / f"{name}.csv.gz")
        stream = stream.sort_values("problem_id", kind="stable")
        row = study(stream, options.rate_trials, options.saving_trials)
        print(f"| `{name}` | {row} |", flush=True)


if __name__ == "__main__":
    main()
