"""Where the book's sources and data are: in a checkout, in a copy, or inside the package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def is_book(folder: Path) -> bool:
    """Say whether `folder` holds this book's sources, and not some other Jupyter Book's."""
    return (folder / "_toc.yml").is_file() and (folder / "data" / "reported.csv").is_file()


def shipped_book() -> Path:
    """Return the sources that came with the package: a wheel's copy, or else the checkout."""
    bundled = PACKAGE / "_book"
    return bundled if bundled.is_dir() else PACKAGE.parents[1]


def enclosing_book() -> Path | None:
    """Return the book that the working directory lies in, if it lies in one."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if is_book(folder)), None)


def current_book() -> Path:
    """Return the book that the working directory lies in, or else the shipped one."""
    return enclosing_book() or shipped_book()
