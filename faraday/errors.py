"""The error that reaches a user as a message instead of a traceback."""


class FaradayError(Exception):
    """Something that the user can mend. The message names the cause and, where we know it, the cure."""
