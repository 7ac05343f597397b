"""The runtime that a name stands for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from faraday.errors import FaradayError
from faraday.sandbox.apptainer import Apptainer
from faraday.sandbox.bubblewrap import PACKAGES, Bubblewrap
from faraday.sandbox.containerd import Containerd
from faraday.sandbox.docker import Docker, Podman
from faraday.sandbox.types import Runtime

RuntimeName = Literal["bubblewrap", "containerd", "docker", "podman", "apptainer"]


def default_image(name: RuntimeName, cache: Path) -> str:
    """Where `faraday image build` leaves the research image."""
    return str(cache / "images" / "research") if name == "apptainer" else "localhost/faraday-research:latest"


def make_runtime(
    name: RuntimeName, *, image: str | None, hidden: Sequence[Path], cache: Path, with_openai: bool = False
) -> Runtime:
    """Make the named runtime. Only bubblewrap shows the host's files, so only it heeds `hidden` and can add
    the host's copy of OpenAI's SDK."""
    match name:
        case "bubblewrap" if image:
            raise FaradayError(
                f"bubblewrap runs the host's programs, and can't use the image {image}. "
                "Unset sandbox.image, or choose another sandbox.name."
            )
        case "bubblewrap":
            return Bubblewrap([*PACKAGES, *["openai"] * with_openai], hidden)
        case "containerd":
            return Containerd(image or default_image(name, cache))
        case "docker":
            return Docker(image or default_image(name, cache))
        case "podman":
            return Podman(image or default_image(name, cache))
        case "apptainer":
            return Apptainer(image or default_image(name, cache))
