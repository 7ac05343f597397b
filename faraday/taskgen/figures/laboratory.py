"""A guess from words alone at which figures show measurements that no computer could make."""

import re
from dataclasses import replace

from faraday.taskgen.box import Figure

_BENCH_WORK = re.compile(
    r"\b(?:incubated|centrifug|pipett|antibod|reagent|supernatant|anesthe|anaesthe|euthan|transfect"
    r"|immunoblot|immunostain|western blot|inoculat|aliquot|purchased from|sigma-aldrich|thermo fisher"
    r"|invitrogen|qiagen|spectrometer|diffractometer|spectrophotometer|chromatograph|dissolved in|washed with"
    r"|rinsed|cultured|were grown|germinat|plasmid|primers\b|agar\b|[µμ][lg]\b|room temperature|oscilloscope"
    r"|photodiode|objective lens|deionized|deionised|were fabricated|was fabricated)\w*"
)
_COMPUTED = re.compile(r"(?i)\b(?:simulat|theoretical|numerical|in silico|DFT\b|monte carlo|ab initio)")
_LEAST_TERMS = 4  # different ones. A computational paper may name a few, in describing its data


def with_laboratory_flaws(figures: list[Figure], text: str) -> list[Figure]:
    """In a paper that describes bench work, each figure is taken for its result unless it says otherwise."""
    found = _BENCH_WORK.findall(" ".join(text.replace("-\n", "").lower().split()))
    terms = list({word[:7]: word for word in found}.values())
    if len(terms) < _LEAST_TERMS:
        return figures
    flaw = (
        f"it seems to need a laboratory: the paper has the words {', '.join(map(repr, terms[:_LEAST_TERMS]))}"
    )
    return [f if _COMPUTED.search(f.caption) else replace(f, flaw=flaw) for f in figures]
