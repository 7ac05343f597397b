"""The error that reaches a user as a message instead of a traceback."""


class FaradayError(Exception):
    """Something that the user can fix. The message names the cause and, if known, the fix."""


class ActorDied(FaradayError):
    """A process of the run has died. Whoever can start it again catches this."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role  # it may be another than that of the actor which was called


def full_disk(error: OSError) -> str:
    where = f" at {error.filename}" if error.filename else ""
    return f"A disk is full{where} ({error.strerror}). Make room, and the same command resumes."
