"""Time and peak memory of each table notebook in yours/ on a million simulated rows."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks" / "yours"
KINDS = ("certificate", "paired", "dispatch", "verifiers")
METHODS = 4


def simulate(kind: str, rows: int) -> pd.DataFrame:
    """Distinct fractional scores and many distinct names: the costly case for memory."""
    rng = np.random.default_rng(0)
    names = "problem-" + pd.Series(np.arange(rows) // METHODS).astype(str)
    if kind in ("certificate", "paired"):
        first, second = ("a", "b") if kind == "paired" else ("true", "ghost")
        return pd.DataFrame({first: rng.random(rows), second: rng.random(rows), "group": names})
    if kind == "dispatch":
        weak = expit(rng.normal(0, 3, rows))
        return pd.DataFrame({"weak": weak, "strong": rng.binomial(1, weak), "problem_id": names})
    bad = np.arange(rows) // METHODS % 2
    return pd.DataFrame(
        {
            "item_id": names,
            "label": np.where(bad, "bad", "good"),
            "method": [f"judge-{row % METHODS}" for row in range(rows)],
            "score": rng.normal(bad),
            "cost": rng.random(rows),
        }
    )


def write(kind: str, rows: int, path: Path) -> None:
    table = simulate(kind, rows)
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    elif path.suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_excel(path, index=False)


def run(kind: str, data: Path) -> tuple[float, float]:
    """CPU seconds of papermill and its kernel together, and the larger one's peak megabytes."""
    folder = data.parent
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / f"{kind}.ipynb", folder / "out.ipynb"]
    command += ["-p", "data", data, "-p", "output_dir", folder, "--no-progress-bar"]
    if kind == "certificate":
        command += ["-p", "alphabet", "2"]
    with subprocess.Popen([*command, "--log-level", "ERROR"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"yours/{kind} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--format", choices=("csv", "jsonl", "parquet", "xlsx"), default="csv")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    print(f"| {options.rows:,} rows, {options.format} | File (MB) | CPU seconds | Peak (MB) |")
    print("|---|---|---|---|")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder) / f"{kind}.{options.format}"
            # A child starts from its parent's peak memory, so the parent must stay small.
            with ProcessPoolExecutor(1) as writer:
                writer.submit(write, kind, options.rows, data).result()
            seconds, peak = run(kind, data)
            size = data.stat().st_size / 1e6
        print(f"| `yours/{kind}` | {size:.0f} | {seconds:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
