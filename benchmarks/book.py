"""Time a first build of the book, a build after an edit, and the import; compare two builds."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "verifier_ledger"]
SLOWEST_CHAPTER = "notebooks/residual_audit.ipynb"


def seconds(command: list, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def results(book: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in book.glob("_build/results/**/results.json")}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        book = Path(name)
        seconds([*COMMAND, "init", "."], book)
        times = {"Build from nothing": seconds([*COMMAND, "build"], book)}
        first, chapter = results(book), book / SLOWEST_CHAPTER
        chapter.write_text(chapter.read_text().replace("## The idea", "## The whole idea"))
        times["Build after an edit to the slowest chapter"] = seconds([*COMMAND, "build"], book)
        seconds([*COMMAND, "build", "--force"], book)
        same = sum(first[path] == content for path, content in results(book).items())
        for program in ("import verifier_ledger", "from verifier_ledger import certify"):
            times[f"`{program}`"] = seconds([sys.executable, "-c", program], book)
    print("| Work | Seconds |\n|---|--:|")
    print("\n".join(f"| {work} | {taken:.2f} |" for work, taken in times.items()))
    print(f"\nA second build gave {same} of {len(first)} results.json files byte for byte.")


if __name__ == "__main__":
    main()
