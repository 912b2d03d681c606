"""Tables stored as named fields: JSON Lines, a JSON array and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TextIO

from verifier_ledger.errors import InputError
from verifier_ledger.tables.collector import BATCH_ROWS, Collector, batches
from verifier_ledger.tables.text import check_size

ARRAY_OPENING = re.compile(r"\s*\[(?=\s*[{\[\]])")
_AFTER_ITEM = re.compile(r"[ \t\n]*([,\]])")
_BLOCK_CHARACTERS = 1 << 20


def read_json_lines(stream: TextIO, table: Collector) -> None:
    """Read one JSON object a line."""
    table.row_word = "line"
    empty: list[int] = []
    _read_records(json_lines(stream, table.where, empty), table)
    table.note_rows("Skipped as empty", empty)


def read_json_array(stream: TextIO, table: Collector) -> None:
    """Read one JSON array of objects."""
    table.row_word = "record"
    _read_records(json_items(stream, table.where), table)


def read_parquet(table: Collector) -> None:
    """Read the needed columns of a Parquet file."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(table.file) as file:
            check_size(table.file, rows=file.metadata.num_rows)
            header = file.schema_arrow.names
            table.layout.require(header, table.where)
            names = {our: header[position] for our, position in table.use_header(header).items()}
            first = 1
            for batch in file.iter_batches(BATCH_ROWS, columns=list(names.values())):
                cells = {our: _flat(batch[name].to_pylist()) for our, name in names.items()}
                table.add(range(first, first + len(batch)), cells)
                first += len(batch)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{table.file}: cannot be read as Parquet ({error}).") from error


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    """Parse JSON that starts on `first_line` of a file."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where}, line {first_line + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg})."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}, line {first_line}: cannot be read ({error}).") from error


def json_lines(stream: TextIO, where: str, empty: list[int]) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. The numbers of empty lines are added to `empty`."""
    for number, line in enumerate(stream, start=1):
        if text := line.rstrip():
            yield number, parse_json(text, where, number)
        else:
            empty.append(number)


def json_items(stream: TextIO, where: str) -> Iterator[tuple[int, Any]]:
    """The number and value of each item of a JSON array, which is never held whole."""
    decoder = json.JSONDecoder()
    text = stream.read(_BLOCK_CHARACTERS)
    start, number = text.index("[") + 1, 1
    while True:
        while text.startswith((" ", "\t", "\n"), start):
            start += 1
        try:
            item, end = decoder.raw_decode(text, start)
            mark = _AFTER_ITEM.match(text, end)
        except (ValueError, RecursionError):
            mark = None
        if mark:
            yield number, item
            start, number = mark.end(), number + 1
            if mark[1] == "]":
                if not (text[start:] + stream.read()).strip():
                    return
                break
        elif more := stream.read(max(_BLOCK_CHARACTERS, len(text) - start)):
            text, start = text[start:] + more, 0
        else:
            break
    # The array is empty or faulty. Parsing it whole names the line of the fault.
    stream.seek(0)
    yield from enumerate(parse_json(stream.read(), where)[number - 1 :], start=number)


def _read_records(numbered: Iterable[tuple[int, Any]], table: Collector) -> None:
    keys: dict[str, None] = {}
    for batch in batches(numbered):
        for number, record in batch:
            if not isinstance(record, Mapping):
                raise table.error(number, None, "expected a JSON object with named fields.")
        keys |= dict.fromkeys(chain.from_iterable(record for _, record in batch))
        header = list(keys)
        cells = {
            our: _flat(record.get(header[position]) for _, record in batch)
            for our, position in table.use_header(header).items()
        }
        table.add([number for number, _ in batch], cells)


def _flat(cells: Iterable[object]) -> list[object]:
    """Cells with nested values turned to text, which a number column then refuses by name."""
    return [str(cell) if isinstance(cell, list | dict) else cell for cell in cells]
