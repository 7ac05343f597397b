"""One variant: the model drafts it, a second conversation checks it, and the faults go back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from faraday.config.prompts import read_prompt
from faraday.envs.replication.paper import read_paper
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.gateway.client import ModelClient
from faraday.taskgen.figures import scanned_pages
from faraday.taskgen.variants.edits import (
    PAGE_BREAK,
    Edit,
    Rename,
    edited,
    mentions,
    printable,
    text_of,
    typeset,
    with_caption_marked,
)
from faraday.taskgen.variants.plot import Plot, draw

VariantKind = Literal["dataset", "claim"]

MAX_DRAFTS = 3
MAX_PAPER_CHARS = 400_000
MIN_PAGE_CHARS = 100  # under that, a page has no text layer

_PROMPTS = Path(__file__).parent


class Declined(Exception):
    """The task has no such variant, for a reason that asking again is unlikely to change."""


class Draft(BaseModel):
    original: str = Field(description="The dataset or the claim that goes, in one sentence")
    counterfactual: str = Field(description="The one that takes its place, in one sentence")
    retired: list[str] = Field(description="Names and phrases of the original that must appear nowhere")
    plot: Plot
    caption: str
    edits: list[Edit]
    renames: list[Rename]


class Proposal(BaseModel):
    obstacle: str | None = Field(description="Why there can be no such variant. Null if there is a draft")
    draft: Draft | None


class Audit(BaseModel):
    plot_shows: str = Field(description="What the new plot shows, read from the picture alone")
    faults: list[str] = Field(description="Each with its quotation and its cure. Empty if it is sound")


@dataclass(frozen=True)
class Variant:
    files: dict[str, bytes]
    change: str


async def rewrite(client: ModelClient, task: FigureTask, kind: VariantKind) -> Variant:
    """Make one variant of a task. Raises Declined, or what the client raises."""
    text, gold = _source_text(task), task.gold_plot.read_bytes()
    aim = read_prompt(_PROMPTS / f"{kind}.md")
    material: list[str | bytes] = [_quoted("paper", text), _quoted("caption", task.caption), gold]

    def check(proposal: Proposal) -> None:
        if proposal.draft:
            _rewritten(text, proposal.draft)
        elif not proposal.obstacle:
            raise ValueError("give a draft, or the obstacle to one")

    feedback: list[str] = []
    for _ in range(MAX_DRAFTS):
        instructions = f"{read_prompt(_PROMPTS / 'draft.md')}\n{aim}"
        proposal = await client.ask(instructions, [*material, *feedback], Proposal, check)
        if (draft := proposal.draft) is None:
            raise Declined(proposal.obstacle)
        paper, plot = typeset(_rewritten(text, draft)), draw(draft.plot)
        change = f"Was: {draft.original} Now: {draft.counterfactual}"
        # From here on it is the text that the policy will get, and not what the edits were meant to give.
        published = text_of(paper)
        if not (faults := _retired_phrases_left(draft, published)):
            parts: list[str | bytes] = [
                _quoted("paper", published),
                _quoted("change", change),
                _quoted("caption", _caption(draft)),
                *("The original plot:", gold, "The new plot:", plot),
            ]
            faults = (await client.ask(f"{read_prompt(_PROMPTS / 'audit.md')}\n{aim}", parts, Audit)).faults
        if not faults:
            caption = f"{_caption(draft)}\n".encode()
            return Variant({"paper.pdf": paper, "caption.md": caption, "gold.png": plot}, change)
        feedback = [_quoted("last_draft", draft.model_dump_json()), _quoted("faults", "\n".join(faults))]
    raise Declined(f"{MAX_DRAFTS} drafts failed the check, the last with: {' '.join(faults)}")


def _source_text(task: FigureTask) -> str:
    try:
        paper = read_paper(task.paper)
    except FaradayError as error:
        raise Declined(str(error)) from None
    text = printable(text_of(paper))
    pages = text.split(PAGE_BREAK)
    if len(text) > MAX_PAPER_CHARS:
        raise Declined(f"the paper has {len(text):,} characters, and the limit is {MAX_PAPER_CHARS:,}")
    # The variant is made of text alone, so it would silently lose such a page.
    if lost := [page for page in scanned_pages(paper) if len(pages[page - 1]) < MIN_PAGE_CHARS]:
        raise Declined(f"page {lost[0]} is a scan without text. Run OCR on the paper, and build it again")
    if len(text) < MIN_PAGE_CHARS * len(pages):
        raise Declined("the paper has too little text to rewrite. Run OCR on it, and build it again")
    return with_caption_marked(text, printable(task.caption))


def _rewritten(text: str, draft: Draft) -> str:
    """The paper's text after a draft. Raises ValueError for whatever is plainly wrong without a model."""
    if not draft.retired or not _caption(draft):
        raise ValueError("a draft needs a caption, and at least one retired name or phrase")
    if not any(mentions(text, phrase) for phrase in draft.retired):
        raise ValueError("none of the retired phrases is in the original paper: quote them from it")
    text = edited(text, draft.edits, draft.renames, _caption(draft))
    if faults := _retired_phrases_left(draft, text):
        raise ValueError("; ".join(faults))
    return text


def _retired_phrases_left(draft: Draft, text: str) -> list[str]:
    return [
        f"the retired {phrase!r} is still in the {place}: {passage!r}"
        for phrase in draft.retired
        for place, words in (("paper or caption", text), ("plot", draft.plot.text))
        for passage in mentions(words, phrase)[:10]
    ]


def _caption(draft: Draft) -> str:
    return printable(" ".join(draft.caption.split()))


def _quoted(tag: str, text: str) -> str:
    body = text.replace(PAGE_BREAK, "\n\n").replace(f"</{tag}>", f"</ {tag}>")
    return f"<{tag}>\n{body}\n</{tag}>"
