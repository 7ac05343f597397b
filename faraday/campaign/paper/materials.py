"""What the writer and the auditor are given. It is worked out anew from the stored results."""

from dataclasses import dataclass
from typing import Self

from faraday.campaign.cycle import memory_text
from faraday.campaign.facts import final_results, gather_facts
from faraday.campaign.leaderboard import Results, describe
from faraday.campaign.paper.figures import Drawing, draw_figures
from faraday.campaign.paper.sources import Sources, Text
from faraday.campaign.task import STATEMENT, ResearchTask
from faraday.judge.quoting import one_line
from faraday.store.campaign import INITIAL, Choice, Fact, LeaderboardEntry, Literature, Variants
from faraday.store.campaign_folder import CampaignFolder
from faraday.store.versioned import read_record, require_record


@dataclass(frozen=True)
class WriterMaterials:
    sources: Sources
    drawings: dict[str, Drawing]
    notes: dict[str, str]  # by file name

    @classmethod
    def of(cls, campaign: CampaignFolder) -> Self:
        task, cycles, results = ResearchTask.locked(campaign), campaign.cycles(), final_results(campaign)
        found, drawings = gather_facts(campaign, cycles, results), draw_figures(campaign, cycles, results)
        files = {
            name: campaign.task / name for name in (STATEMENT, "search/evaluate.py", "final/evaluate.py")
        }
        files |= {f"{name}.py": campaign.frozen(name) for name in results}
        texts = {
            name: Text(campaign.relative(path), path.read_text(encoding="utf-8-sig", errors="replace"))
            for name, path in files.items()
        }
        runs = [campaign.result(INITIAL), *(run for own in results.values() for run in own)]
        names = {*results, *(each.candidate for cycle in cycles for each in cycle.standings)}
        names |= {name for run in runs for name in (*run.slices, *run.metrics)}
        bibliography = (
            campaign.bibliography.read_text(encoding="utf-8") if campaign.bibliography.exists() else ""
        )
        if retrieved := read_record(campaign.literature, Literature):
            bibliography += f"\n{retrieved.bibtex}"
        notes = {
            "facts.md": "\n".join(fact_line(key, fact) for key, fact in found.facts.items()),
            "evidence.md": _evidence(campaign, task, results, found.audit),
            "search.md": memory_text(cycles),
            "figures.md": "\n".join(f"{name}: {drawing.about}" for name, drawing in drawings.items()),
        }
        if campaign.brief.exists():
            notes["brief.md"] = campaign.brief.read_text(encoding="utf-8")
        sources = Sources(found.facts, texts, frozenset(names), frozenset(drawings), bibliography)
        return cls(sources, drawings, notes)

    @property
    def files(self) -> dict[str, bytes]:
        texts = self.notes | {name: text.content for name, text in self.sources.texts.items()}
        texts["references.bib"] = self.sources.bibliography
        pictures = {f"{name}.png": drawing.png for name, drawing in self.drawings.items()}
        return {name: text.encode() for name, text in texts.items()} | pictures


def fact_line(key: str, fact: Fact) -> str:
    return f"{key} = {fact.value:.10g}  ({fact.about})"


def _evidence(
    campaign: CampaignFolder, task: ResearchTask, results: Results, audit: LeaderboardEntry | None
) -> str:
    choice = require_record(campaign.choice, Choice)
    lines = [f"# {one_line(task.contract.title)}", ""]
    if choice.candidate == INITIAL:
        lines.append("The search found nothing better than the initial program, so there is no chosen.py.")
    else:
        lines.append(f"chosen.py is the candidate {choice.candidate}. It was frozen before any final run.")
    lines += ["", "## The workers' best programs, on the search evaluator", *map(describe, choice.standings)]
    lines += [
        "",
        "## Chosen against initial, on the final evaluator",
        describe(audit, in_search=False) if audit else "No audit.",
    ]
    lines += ["", "## Baselines and ablations"]
    for each in require_record(campaign.variants, Variants).variants:
        fate = "It was run." if each.kept else f"It was not run: {one_line(each.reason, 500)}"
        lines.append(f"- {each.name} ({each.kind}): {one_line(each.change, 1000)} {fate}")
    faults = [
        f"- {name}, seed {run.seed}: {run.fault}"
        for name, runs in results.items()
        for run in runs
        if run.fault
    ]
    return "\n".join([*lines, "", "## Final runs that failed", *(faults or ["None."])])
