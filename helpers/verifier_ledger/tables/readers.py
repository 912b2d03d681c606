"""The four tables that the notebooks in ``yours/`` read."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from verifier_ledger.errors import InputError
from verifier_ledger.tables import grid, records
from verifier_ledger.tables.cells import PASS_WORDS, TRUTH_WORDS, Number, read_label
from verifier_ledger.tables.collector import Collector
from verifier_ledger.tables.layout import Column, Layout
from verifier_ledger.tables.text import StrPath, existing_file, open_text, signature

_OUTCOMES = TRUTH_WORDS | PASS_WORDS
SCORE = Number(
    "a score from 0 to 1, or a word such as pass or fail",
    low=0,
    high=1,
    words=_OUTCOMES,
    advice="Map another scale with (score - lowest possible) / (highest - lowest possible).",
)
_WEAK = Number(
    "a weak score from 0 to 1",
    low=0,
    high=1,
    words=_OUTCOMES,
    advice="Map a logit or reward x with 1 / (1 + exp(-x)), and a bounded scale with "
    "(x - lowest) / (highest - lowest). High must mean likely correct.",
)
_STRONG = Number("1 or 0, or a word such as pass or fail", high=1, binary=True, words=_OUTCOMES)
_PROBABILITY = Number("a probability from 0 to 1", low=0, high=1)
_AMOUNT = Number("a plain number of at least 0", low=0)
# Elsewhere pass is 1, and here 1 rejects: either reading of the word would mislead somebody.
_SUSPICION = Number(
    "a finite number, accept or reject",
    words=TRUTH_WORDS | {"reject": 1.0, "rejected": 1.0, "accept": 0.0, "accepted": 0.0},
    advice="A high score rejects the item, so pass and fail are ambiguous here.",
)
_GROUP = Column("group", required=False)


def read_certificate(path: StrPath, *, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read true and ghost scores, one row an episode.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, JSON Lines, Parquet or xlsx file. Text files may be gzipped.
    columns : mapping, optional
        Your column names mapped to ours, such as ``{"decoy_score": "ghost"}``.

    Returns
    -------
    DataFrame
        ``true`` and ``ghost`` in [0, 1], and ``group`` if the file has it.
        ``attrs["notes"]`` lists whatever was skipped.

    Raises
    ------
    InputError
        Naming the file, row, column and cause.
    """
    return _collect(path, [Column("true", SCORE), Column("ghost", SCORE), _GROUP], columns).finish()


def read_paired(path: StrPath, *, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read the scores of two systems, one row a task.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, JSON Lines, Parquet or xlsx file. Text files may be gzipped.
    columns : mapping, optional
        Your column names mapped to ours, such as ``{"new": "a", "old": "b"}``.

    Returns
    -------
    DataFrame
        ``a`` and ``b`` in [0, 1], and ``group`` if the file has it.
        ``attrs["notes"]`` lists whatever was skipped.

    Raises
    ------
    InputError
        Naming the file, row, column and cause.
    """
    return _collect(path, [Column("a", SCORE), Column("b", SCORE), _GROUP], columns).finish()


def read_dispatch(path: StrPath, *, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read weak scores and strong labels, one row a candidate, in arrival order.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, JSON Lines, Parquet or xlsx file. Text files may be gzipped.
    columns : mapping, optional
        Your column names mapped to ours, such as ``{"reward": "weak"}``.

    Returns
    -------
    DataFrame
        ``weak`` in [0, 1] and ``strong`` (1, 0, or NaN where unlabelled), and ``problem_id``
        and ``label_probability`` if the file has them. The probability is positive on every
        labelled row, and may be NaN on the rest. ``attrs["notes"]`` lists whatever was skipped.

    Raises
    ------
    InputError
        Naming the file, row, column and cause.
    """
    ours = [
        Column("weak", _WEAK),
        Column("strong", _STRONG, may_be_blank=True),
        Column("problem_id", required=False),
        Column("label_probability", _PROBABILITY, required=False, may_be_blank=True),
    ]
    table = _collect(path, ours, columns)
    frame = table.finish()
    if "label_probability" in frame:
        table.refuse(
            frame["strong"].notna() & ~(frame["label_probability"] > 0),
            "label_probability",
            "a labelled row needs the probability, above 0, with which it was picked for a label.",
        )
    return frame


def read_verifiers(path: StrPath, *, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read verifiers' scores, one row for each item, method and sample.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, JSON Lines, Parquet or xlsx file. Text files may be gzipped.
    columns : mapping, optional
        Your column names mapped to ours, such as ``{"judge": "method"}``.

    Returns
    -------
    DataFrame
        ``item_id``, ``label`` ("good" or "bad"), ``method`` and ``score`` (high rejects; NaN
        where unreadable), and ``group``, ``sample``, ``calls`` and ``cost`` if the file has
        them. ``attrs["notes"]`` lists whatever was skipped.

    Raises
    ------
    InputError
        Naming the file, row, column and cause.
    """
    ours = [
        Column("item_id"),
        Column("label", read_label),
        Column("method"),
        Column("score", _SUSPICION, may_be_blank=True),
        _GROUP,
        Column("sample", required=False),
        Column("calls", _AMOUNT, required=False, may_be_blank=True),
        Column("cost", _AMOUNT, required=False, may_be_blank=True),
    ]
    table = _collect(path, ours, columns)
    frame = table.finish()
    repeated_item = frame.duplicated("item_id")
    for name in frame.columns.intersection(["label", "group"]):
        changed = repeated_item & ~frame.duplicated(["item_id", name])
        table.refuse(changed, name, f"an earlier row gives this item another {name}.")
    if "sample" in frame:
        repeats = frame.duplicated(["item_id", "method", "sample"])
        table.refuse(repeats, "sample", "an earlier row has the same item, method and sample.")
    return frame


def _collect(path: StrPath, ours: Sequence[Column], renamed: Mapping[str, str] | None) -> Collector:
    """Read a file in the format that its content shows, whatever its name says."""
    table = Collector(existing_file(path), Layout(ours, renamed))
    start = signature(table.file)
    if start == b"PAR1":
        records.read_parquet(table)
    elif start == b"PK\x03\x04":
        grid.read_workbook(table)
    elif start == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{table.file}: an old or encrypted Excel file. Save it as xlsx or CSV.")
    else:
        with open_text(table.file, table.notes) as stream:
            opening = stream.read(4096).lstrip()
            stream.seek(0)
            if not opening:
                raise InputError(f"{table.file}: the file is empty.")
            if re.match(r"\[\s*[{\[\]]", opening):
                records.read_json_array(stream, table)
            elif opening.startswith("{") or ".json" in table.file.name.lower():
                records.read_json_lines(stream, table)
            else:
                grid.read_delimited(stream, table)
    return table
