"""Time and peak memory on a million simulated rows: each table notebook, and each file format."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from scipy.special import expit

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks" / "yours"
KINDS = ("certificate", "paired", "dispatch", "verifiers")
METHODS = 4
FORMATS = {
    "CSV": "csv",
    "CSV in UTF-16, with semicolons": "utf16.csv",
    "JSON Lines": "jsonl",
    "JSON Lines, gzipped": "jsonl.gz",
    "JSON array": "json",
    "Parquet": "parquet",
    "xlsx, with every row formatted": "xlsx",
}
LOAD = "import sys; from verifier_ledger import tables; tables.read_verifiers(sys.argv[1])"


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
    match path.name.partition(".")[2]:
        case "csv":
            table.to_csv(path, index=False)
        case "utf16.csv":
            table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16")
        case "jsonl" | "jsonl.gz" | "json":
            table.to_json(path, orient="records", lines=path.suffix != ".json")
        case "parquet":
            table.to_parquet(path)
        case "xlsx":
            book = openpyxl.Workbook(write_only=True)
            sheet = book.create_sheet()
            sheet.append(list(table.columns))
            for number, row in enumerate(table.itertuples(index=False), start=2):
                sheet.row_dimensions[number].height = 13  # as LibreOffice saves it
                sheet.append(list(row))
            book.save(path)


def notebook(kind: str, data: Path) -> list[str | Path]:
    """Python's arguments to run a whole notebook on `data`."""
    folder = data.parent
    return [
        *("-m", "papermill", NOTEBOOKS / f"{kind}.ipynb", folder / "out.ipynb"),
        *("-p", "data", data, "-p", "output_dir", folder),
        *(("-p", "alphabet", "2") if kind == "certificate" else ()),
        *("--no-progress-bar", "--log-level", "ERROR"),
    ]


def measure(name: str, kind: str, rows: int, data: Path, arguments: list[str | Path]) -> None:
    """Print the CPU seconds of a process with its children, and the largest one's peak memory."""
    # A child starts from its parent's peak memory, so the parent must stay small.
    with ProcessPoolExecutor(1) as writer:
        writer.submit(write, kind, rows, data).result()
    with subprocess.Popen([sys.executable, *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    seconds = usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"| {name} | {data.stat().st_size / 1e6:.0f} | {seconds:.0f} | {peak:.0f} |", flush=True)
    data.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=KINDS)
    parser.add_argument("--formats", nargs="*", choices=FORMATS.values(), default=FORMATS.values())
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    header = "| {} | File, MB | CPU s | Peak MB |\n|---|--:|--:|--:|"
    with tempfile.TemporaryDirectory() as folder:
        print(f"{options.rows:,} rows\n\n" + header.format("Notebook, from CSV"))
        for kind in options.kinds:
            data = Path(folder, f"{kind}.csv")
            measure(f"`yours/{kind}`", kind, options.rows, data, notebook(kind, data))
        print("\n" + header.format("Loading the `verifiers` table"))
        for name, ending in FORMATS.items():
            if ending in options.formats:
                data = Path(folder, f"verifiers.{ending}")
                measure(name, "verifiers", options.rows, data, ["-c", LOAD, data])


if __name__ == "__main__":
    main()
