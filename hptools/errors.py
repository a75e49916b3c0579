"""The one error that users can mend themselves."""


class InputError(ValueError):
    """A file or value cannot be used. The message names it, and the command line shows no traceback."""
