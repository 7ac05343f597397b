"""The coder that the settings name."""

from faraday.coder.claude import ClaudeCode
from faraday.coder.codex import Codex
from faraday.coder.none import NoCoder
from faraday.coder.protocol import Coder
from faraday.config.parts import load_part
from faraday.config.settings import Settings
from faraday.errors import FaradayError


def choose_coder(settings: Settings) -> Coder:
    match settings.coder.name:
        case "codex":
            return Codex(settings)
        case "claude":
            return ClaudeCode(settings)
        case "practice":
            raise FaradayError("coder=practice knows only replication tasks. Give coder=codex or claude.")
        case "none":
            return NoCoder(settings)
        case part:
            return load_part(part, Coder)(settings)  # type: ignore[type-abstract]
