"""Open a user's file as text, whatever its compression and encoding, within the size limits."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from verifier_ledger.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000

ZIP, PARQUET, OLD_EXCEL = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"

StrPath = str | os.PathLike[str]

_BLOCK_BYTES = 1 << 20
_SAMPLE_LINES = 200
_WINDOWS = [f"cp{page}" for page in (*range(1250, 1259), 932, 936, 949, 950)]
_WIDE = ["utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]


def existing_file(path: StrPath) -> Path:
    """Return `path` once it is known to be a readable file within the size limit."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, got a {type(path).__name__}.")
    file = Path(path).expanduser()
    if not file.exists():
        raise InputError(f"{file}: no such file (the working folder is {Path.cwd()}).")
    if not file.is_file():
        raise InputError(f"{file}: this is a folder or a pipe. Give the path of one file.")
    if not os.access(file, os.R_OK):
        raise InputError(f"{file}: no permission to read this file.")
    if file.stat().st_size == 0:
        raise InputError(f"{file}: the file is empty.")
    check_size(file, size=file.stat().st_size)
    return file


def check_size(file: Path, *, size: int = 0, rows: int = 0) -> None:
    """Refuse a file past either limit."""
    if size > MAX_BYTES or rows > MAX_ROWS:
        excess = f"{MAX_BYTES / 1e9:g} GB unpacked" if size > MAX_BYTES else f"{MAX_ROWS:,} lines"
        raise InputError(
            f"{file}: larger than the limit of {excess}. "
            "Keep only the columns that are needed, or a random sample of the rows."
        )


@contextmanager
def open_text(path: StrPath, notes: list[str] | None = None) -> Iterator[TextIO]:
    """Open a user's text file for reading.

    Parameters
    ----------
    path : str or path
        A plain or gzipped file, in UTF-8, UTF-16 or a Windows encoding.
    notes : list of str, optional
        Receives a sentence if the encoding had to be guessed.

    Yields
    ------
    TextIO
        The text, with no byte-order mark and with every line ending in a line feed.

    Raises
    ------
    InputError
        If the file is missing, empty, damaged, not text, or past the size limit.
    """
    file = existing_file(path)
    try:
        encoding = _survey(file)
        if notes is not None and not encoding.startswith("utf"):
            notes.append(f"The file is not in UTF-8; it was read as {encoding}.")
        with io.TextIOWrapper(_unpacked(file), encoding=encoding) as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file}: the gzip file is damaged or cut short ({error}).") from error
    except UnicodeError as error:
        raise InputError(f"{file}: cannot be decoded ({error}). Save it as UTF-8.") from error


def signature(file: Path) -> bytes:
    """The first four bytes, which tell the binary formats apart."""
    with file.open("rb") as stream:
        return stream.read(4)


def _unpacked(file: Path) -> IO[bytes]:
    if signature(file).startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(file))
    return file.open("rb")


def _survey(file: Path) -> str:
    """Check the unpacked size in one quick pass, and name the encoding."""
    size = lines = 0
    head = not_utf8 = b""
    utf8 = codecs.getincrementaldecoder("utf-8")()
    with _unpacked(file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            lines += block.count(b"\n")
            check_size(file, size=size, rows=lines - 1)
            head = head or block[:4096]
            if not not_utf8:
                try:
                    utf8.decode(block)
                except UnicodeDecodeError:
                    not_utf8 = block
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    if b"\0" in head[:4]:
        return _detect(file, head, _WIDE)
    if not not_utf8 or head.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    telling = [line for line in not_utf8.splitlines() if not line.isascii()]
    return _detect(file, b"\n".join(telling[:_SAMPLE_LINES]), _WINDOWS)


def _detect(file: Path, sample: bytes, candidates: list[str]) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=candidates, threshold=0.5)
    best = matches.best()
    if best is None:
        raise InputError(f"{file}: this is not text in a known encoding. Save it as UTF-8.")
    # A few accents fit several code pages equally well; the Western one is the most common.
    tied = (match for match in matches if match.chaos <= best.chaos)
    return "cp1252" if any("cp1252" in m.could_be_from_charset for m in tied) else best.encoding
