"""Faraday trains a researcher agent to replicate papers' figures, by reinforcement learning.

The public Python interface is `faraday.Session`, `faraday.algorithm` and `faraday.parts`. Every other module
is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faraday.session.session import Session

__all__ = ["Session"]


def __getattr__(name: str) -> Any:
    """The session is imported on first use, so that `faraday --help` and the trainer do without it."""
    if name != "Session":
        raise AttributeError(f"module 'faraday' has no attribute {name!r}")
    from faraday.session.session import Session

    return Session
