"""Writing files so that an interruption loses nothing."""

import os
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step: a reader sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def cache_dir(name: str) -> Path:
    """Return the user's cache folder for `name`. VERIFIER_LEDGER_CACHE moves all of them."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("VERIFIER_LEDGER_CACHE") or user_cache_path("verifier-ledger"))
    (folder / name).mkdir(parents=True, exist_ok=True)
    return folder / name


def would_overwrite(output: Path, *inputs: Path) -> bool:
    """Return whether `output` is one of the existing `inputs`, under any name."""
    return output.exists() and any(map(output.samefile, inputs))
