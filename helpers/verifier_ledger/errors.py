"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message names where it is (file, row, column or argument) and the cause."""

    def _render_traceback_(self) -> list[str]:
        # Jupyter shows this in place of a traceback, which would only bury the message.
        return [f"InputError: {self}"]


class BuildError(RuntimeError):
    """A notebook or a page failed for a reason other than bad input."""
