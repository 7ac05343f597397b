"""The error that reaches a user as a message instead of a traceback."""


class FaradayError(Exception):
    """Something that the user can mend. The message names the cause and, where we know it, the cure."""


def full_disk(error: OSError) -> str:
    where = f" at {error.filename}" if error.filename else ""
    return f"A disk is full{where} ({error.strerror}). Make room, and the same command resumes."
