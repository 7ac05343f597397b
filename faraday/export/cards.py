"""The README of a dataset or a merged model, as the Hugging Face Hub reads it."""

import re
from pathlib import Path
from typing import Any

import yaml

from faraday.config.plugins import SECTIONS
from faraday.config.resolve import read_settings
from faraday.config.user_code import is_part
from faraday.envs.replication.env import is_practice
from faraday.session.lineage import RECORD, TrainingData, held_out_warnings
from faraday.store.run_folder import RunFolder


def write_card(folder: Path, facts: dict[str, Any], *paragraphs: str) -> None:
    header = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)
    text = "\n\n".join([f"---\n{header}---", *filter(None, paragraphs)])
    (folder / "README.md").write_text(text + "\n", encoding="utf-8", errors="replace")


def code(value: object) -> str:
    """Markdown that shows a user's text as it is, also in a table."""
    return "`" + re.sub(r"[`|\s]+", " ", str(value)).strip() + "`"


def public_name(name: str) -> str:
    """Without the folders of whoever trained it, since a card gets published."""
    is_path = name.startswith(("/", ".", "~")) or name.count("/") > 1 or Path(name).exists()
    return Path(name).name if is_path else name


def table(rows: dict[str, object]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])


def describe_model(
    folder: Path,
    name: str,
    run: RunFolder | None,
    step: int,
    rank: int,
    data: TrainingData,
    rounding: float,
) -> None:
    facts: dict[str, Any] = {"library_name": "transformers", "tags": ["faraday", "grpo"]}
    rows: dict[str, object] = {"Steps of GRPO": step, "LoRA rank": rank}
    scores = "Its run was not at hand, so no settings or scores are given."
    if run:
        settings = read_settings(run.config)
        base = public_name(settings.model.name)
        facts |= {"base_model": base} if "/" in base else {}
        own = {name: getattr(settings, name).name for name in SECTIONS} | {"loop": settings.train.loop}
        rows = {
            "Base model": code(base) + ", after a supervised warm start" * bool(settings.warm_start.steps),
            **rows,
            "Tasks": code(public_name(settings.task_source)),
            "Coder": code(public_name(settings.coder.name)),
            "Judge": code(public_name(settings.judge.name)),
            **{
                f"Its own {role}": code(public_name(part))
                for role, part in own.items()
                if part and is_part(part)
            },
            "Rollouts a step": f"{settings.train.tasks_per_step} tasks × {settings.train.group_size}",
            "Learning rate": f"{settings.optim.lr:g}",
            "Temperature": f"{settings.sampler.temperature:g}",
        }
        scores = "This step has no held-out score in its run. `faraday evaluate` gives one."
        if step in (held_out := run.held_out()):
            doubts = held_out[step].doubts
            doubts = held_out_warnings(run, settings) if doubts is None else doubts
            start = f"went from {held_out[0].with_error} to" if 0 in held_out else "is"
            scores = " ".join(
                [
                    f"Its held-out score, on a scale of 0 to 1, {start} {held_out[step].with_error}.",
                    "That is by the training judge and before merging, ± the standard error over tasks.",
                    f"There were {len(held_out[step].by_task)} tasks.",
                    *(
                        f"At step {scored} there was {held_out[scored].missing}."
                        for scored in sorted({0, step} & held_out.keys())
                        if held_out[scored].missing
                    ),
                    *(doubt.partition(":")[0] + "." for doubt in doubts),
                ]
            )
        if is_practice(settings):
            scores += (
                " It trained with the practice coder and judge, so it has learned habits and no science."
            )
    rows["Rounding error from merging"] = f"{rounding:.1%} of the update"
    write_card(
        folder,
        facts,
        f"# {code(name)}",
        "This model was trained with Faraday to reproduce a paper's figure by directing a coding agent. "
        "It expects Faraday's prompt and tools, and runs commands, so give it a sandbox.",
        table(rows),
        scores,
        f"It learned from {'at least ' * bool(data.gaps)}{len(data.papers):,} papers. `{RECORD}` lists "
        "them, and `faraday evaluate` won't call them held out. The base model's licence applies.",
        "    faraday evaluate recipe=stage_iv agent=base model.name=THIS_FOLDER",
    )
