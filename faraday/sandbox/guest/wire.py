"""What host and guest say to each other. A frame is two lengths, a JSON object, and raw bytes.

    request   {"id": 7, "tool": "read_file", "arguments": {...}}
    reply     {"id": 7, "value": ...}  or  {"id": 7, "error": "words for the policy"}

An error that is the host's, such as a failing disk, also has an "errno".

The first request is `configure`, and its reply says that the sandbox is ready.
"""

import errno
import json
import struct

WORKSPACE = "/workspace"
LENGTHS = struct.Struct("!QQ")
MACHINE_ERRORS = (errno.EIO, errno.ESTALE, errno.ENOMEM, errno.ENFILE, errno.ENOTCONN)
OVER_MEMORY_SHARE = "Its commands had taken a large part of the machine's memory."


class Refusal(Exception):
    """A request can't be met, for a reason that the policy can read."""


def frame(message: dict[str, object], data: bytes = b"") -> bytes:
    return header(message, len(data)) + data


def header(message: dict[str, object], data_bytes: int) -> bytes:
    """All of a frame but its raw bytes."""
    text = json.dumps(message).encode()
    return LENGTHS.pack(len(text), data_bytes) + text


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{str(path)[:500]}: {error.strerror}" if path else error.strerror
    return str(error)[:4000] or type(error).__name__
