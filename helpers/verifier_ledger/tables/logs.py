"""Per-sample scores from the files that evaluation tools write."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from verifier_ledger.errors import InputError
from verifier_ledger.tables.cells import shown
from verifier_ledger.tables.records import json_lines, parse_json
from verifier_ledger.tables.text import OLD_EXCEL, PARQUET, ZIP, open_text, signature

# The keys of an lm-evaluation-harness sample that are not metrics.
_NOT_METRICS = frozenset(
    {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"}
    | {"doc_hash", "prompt_hash", "target_hash"}
)
_INSPECT_OPENING = r'\s*\{\s*"version":\s*\d+,\s*"status"'
_EVALPLUS_OPENING = r'\s*\{\s*("(date|hash)":\s*"[^"]*",\s*)*"eval":\s*\{\s*"[^"]*/'
_LONGEST_FIRST_LINE = 50_000_000
_STATUS_SCORES = {"pass": 1, "fail": 0, "timeout": 0}


@dataclass
class Log:
    """One run of an evaluation.

    `scores` holds, by metric and then by sample id, the raw score of each repeat. `repeats`
    counts each sample's repeats, scored or not. `contents` holds what tells samples apart
    besides their ids.
    """

    file: Path
    tool: str
    scores: dict[str, dict[str, list[object]]] = field(default_factory=dict)
    repeats: dict[str, int] = field(default_factory=dict)
    contents: dict[str, tuple[object, ...]] = field(default_factory=dict)
    usual_metric: str | None = None

    def add(self, sample: str, scores: dict[str, Any], contents: tuple[object, ...]) -> None:
        """Record one repeat of a sample."""
        self.repeats[sample] = self.repeats.get(sample, 0) + 1
        self.contents[sample] = contents
        for metric, score in scores.items():
            self.scores.setdefault(metric, {}).setdefault(sample, []).append(score)


def read_log(file: Path, *, verdicts: bool = False) -> Log | None:
    """Read a tool's file, or return None if it is not one.

    With `verdicts`, the output of ``grade`` counts as a log too, and not as a plain table.
    """
    start = signature(file)
    if start == ZIP:
        return _read_inspect(file, binary=True) if _is_inspect_archive(file) else None
    if start in (PARQUET, OLD_EXCEL):
        return None
    with open_text(file) as stream:
        opening = stream.read(4096)
        if not opening.lstrip().startswith("{"):
            return None
        opening += stream.readline(_LONGEST_FIRST_LINE)
    if re.match(_EVALPLUS_OPENING, opening):
        return _read_evalplus(file)
    if re.match(_INSPECT_OPENING, opening) and '"eval"' in opening:
        return _read_inspect(file, binary=False)
    if '"doc_id"' in opening and '"filtered_resps"' in opening:
        return _read_lm_eval(file)
    if verdicts and '"base_status"' in opening:
        return _read_verdicts(file)
    return None


@contextmanager
def _expecting(form: str, where: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{where}: this is not {form} ({cause}).") from error


def _is_inspect_archive(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return not {"header.json", "_journal/start.json"}.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return file.suffix.lower() == ".eval"


def _read_inspect(file: Path, *, binary: bool) -> Log:
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries
        from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL
    except ImportError as error:
        raise InputError(
            f"{file}: an Inspect log needs Inspect. Run: pip install 'verifier-ledger[inspect]'"
        ) from error

    path = str(file.resolve())
    try:
        status = read_eval_log(path, header_only=True, format="eval" if binary else "json").status
        samples = read_eval_log_sample_summaries(path, format="eval" if binary else "json")
    except Exception as error:  # Inspect passes on whatever its zip and JSON libraries raise
        raise InputError(f"{file}: Inspect cannot read this log ({error}).") from error
    if status != "success":
        raise InputError(
            f"{file}: the run did not finish (its status is {status!r}). "
            "Complete it with `inspect eval-retry`."
        )
    # Inspect's own conversion scores whatever it cannot read as 0, so only its letters are used.
    letters = {CORRECT: 1, PARTIAL: 0.5, INCORRECT: 0, NOANSWER: 0}
    log = Log(file, "Inspect")
    for sample in samples:
        values: dict[str, object] = {}
        for scorer, score in (sample.scores or {}).items():
            if isinstance(score.value, dict):
                values |= {f"{scorer}.{key}": value for key, value in score.value.items()}
            else:
                values[scorer] = score.value
        scores = {metric: letters.get(str(value), value) for metric, value in values.items()}
        question = sample.input if isinstance(sample.input, str) else [m.text for m in sample.input]
        log.add(str(sample.id), scores, (question, sample.target))
    return log


def _read_lm_eval(file: Path) -> Log:
    log = Log(file, "lm-evaluation-harness")
    by_sample: dict[str, dict[str, object]] = {}
    contents = {}
    with open_text(file) as stream:
        for number, record in json_lines(stream, str(file), []):
            where = f"{file}, line {number}"
            with _expecting("a sample of lm-evaluation-harness", where):
                sample = str(record["doc_id"])
                # The harness writes a line for each filter, and names results "metric,filter".
                suffix = "" if record.get("filter", "none") == "none" else f",{record['filter']}"
                scores = {k + suffix: v for k, v in record.items() if k not in _NOT_METRICS}
            if not by_sample.setdefault(sample, {}).keys().isdisjoint(scores):
                raise InputError(
                    f"{where}: doc_id {sample} appears twice. Each task numbers its documents "
                    "from 0, so give the file of one task and one run."
                )
            by_sample[sample] |= scores
            contents[sample] = (record.get("doc_hash"), record.get("target"))
    for sample, scores in by_sample.items():
        log.add(sample, scores, contents[sample])
    return log


def _read_evalplus(file: Path) -> Log:
    log = Log(file, "EvalPlus", usual_metric="plus")
    with open_text(file) as stream:
        results = parse_json(stream.read(), str(file))
    with _expecting("a result file of EvalPlus 0.3", str(file)):
        for task, programs in results["eval"].items():
            for program in programs:
                scores = _suite_scores(program, f"{file}, sample {shown(task)}")
                log.add(task, scores, (results.get("hash"),))
    return log


def _read_verdicts(file: Path) -> Log:
    log = Log(file, "verifier-ledger grade", usual_metric="plus")
    with open_text(file) as stream:
        for number, verdict in json_lines(stream, str(file), []):
            where = f"{file}, line {number}"
            with _expecting("a verdict of `grade`", where):
                log.add(str(verdict["task_id"]), _suite_scores(verdict, where), ())
    return log


def _suite_scores(program: dict[str, Any], where: str) -> dict[str, int]:
    """Whether a program passed the base tests, and whether it passed base and plus together."""
    scores, passed = {}, 1
    for suite in ("base", "plus"):
        status = program[f"{suite}_status"]
        if status is None and suite == "plus":
            break
        if status not in _STATUS_SCORES:
            raise InputError(
                f"{where}: {suite}_status is {shown(status)}, not pass, fail or timeout."
            )
        scores[suite] = passed = passed * _STATUS_SCORES[status]
    return scores
