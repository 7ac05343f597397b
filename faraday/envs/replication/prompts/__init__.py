"""The policy's prompts: `full` for capable models, `short` for one that the warm start has taught."""

import re
import textwrap
from pathlib import Path
from string import Template

from faraday.config.endpoints import experiment_endpoints
from faraday.config.prompts import read_prompt, read_template
from faraday.config.settings import Settings
from faraday.gateway.experiment import experiment_note
from faraday.sandbox import Gpu
from faraday.store.episode import Message
from faraday.store.task import USUAL, Resources

_NETWORKS = {
    False: "No network, so nothing can be installed or downloaded.",
    True: "Package and data hosts over HTTP and HTTPS, such as PyPI, conda-forge, GitHub and Hugging Face. "
    "Other hosts are refused with 403, and retrying won't help.",
    "open": "The internet, over HTTP and HTTPS, for packages, datasets and pretrained models.",
}
_BLIND = " It can view images and you can't, so ask it to look at the plot."  # how with_coder.md ends
_SEES_IMAGES = "You can look at images with `view_image`. Look at your plot before you finish."
_SHORT_CAPTION_CHARS = 160
PLACEHOLDERS = (
    "caption",
    "minutes",
    "context",
    "memory",
    "archive",
    "machine",
    "software",
    "network",
    "coder",
)
_DIVIDER = re.compile(r"^---[ \t]*\n", re.MULTILINE)


def prompt_template(name: str) -> str:
    """The policy's prompt template. `name` is `full`, `short` or a path."""
    path = Path(__file__).with_name(f"{name}.md") if name in ("full", "short") else Path(name)
    return read_template(path, PLACEHOLDERS).template


def task_prompt(
    settings: Settings,
    caption: str,
    *,
    software: str = "Python",
    gpu: Gpu | None = None,
    resources: Resources = USUAL,
    alone: bool = False,
    sees_images: bool = False,
    data: str = "",
) -> list[Message]:
    """Fill in the policy's prompt. Text above a line of three dashes is the system message.

    Data, models and images go last, so that a template of the user's own names them too.
    """
    sandbox = settings.sandbox
    if settings.rollout.prompt == "short":
        caption = textwrap.shorten(caption, _SHORT_CAPTION_CHARS)  # caption.md still holds all of it
    cpus, memory_mb = resources.cpus or sandbox.cpus, resources.memory_mb or sandbox.memory_mb
    cores = f"{cpus} CPU core{'s' * (cpus > 1)}"
    coder = "alone.md" if alone else "without_coder.md" if settings.coder.name == "none" else "with_coder.md"
    values = {
        "caption": caption,
        "minutes": f"{resources.minutes or settings.rollout.minutes:g}",
        "context": f"{settings.rollout.context_tokens:,}",
        "memory": memory_mb,
        "archive": sandbox.archive_mb,
        "machine": f"{cores}, {memory_mb:,} MB of memory and {gpu.description if gpu else 'no GPU'}",
        "software": software,
        "coder": read_prompt(Path(__file__).with_name(coder)).strip(),
        "network": _NETWORKS[sandbox.internet],
    }
    if sees_images:
        values["coder"] = str(values["coder"]).removesuffix(_BLIND)
    notes = [data, experiment_note(experiment_endpoints(settings)), _SEES_IMAGES * sees_images]
    parts = _DIVIDER.split(prompt_template(settings.rollout.prompt), maxsplit=1)
    *system, user = (Template(part).safe_substitute(values).strip() for part in parts)
    return [
        *(Message(role="system", content=text) for text in system if text),
        Message(role="user", content="\n\n".join(filter(None, [user, *notes]))),
    ]
