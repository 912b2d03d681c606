"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message names where it is (file, row, column or argument) and the cause."""
