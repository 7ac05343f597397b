"""How a rollout's advantage is shared among its turns."""

import math
from collections.abc import Sequence, Set


def turn_credit(weights_per_sample: Sequence[Sequence[float]], token_counts: Sequence[int]) -> list[float]:
    """The factor on the advantage of each turn's tokens.

        û_k = u_k · Σ_j n_j / Σ_j u_j n_j    for each judge sample, then the mean over samples

    u_k is a sample's weight for turn k, and n_k counts the policy's own tokens in it. Σ û_k n_k = Σ n_k, so
    credit moves between turns and its total stays. A sample with Σ u_j n_j = 0 counts as uniform. The result
    has no upper limit: capping it is left to the caller.
    """
    if len(weights_per_sample) == 0:
        raise ValueError("turn credit needs the weights of at least one judge sample")
    if not all(n >= 0 and float(n).is_integer() for n in token_counts):
        raise ValueError(f"token counts must be whole numbers of at least 0, not {list(token_counts)}")
    for sample, weights in enumerate(weights_per_sample):
        if len(weights) != len(token_counts):
            raise ValueError(f"sample {sample} has {len(weights)} weights for {len(token_counts)} turns")
        if not all(0 <= u < math.inf for u in weights):
            raise ValueError(f"sample {sample}'s weights must be finite and at least 0, not {list(weights)}")

    # In whole numbers, equal weights give exactly 1, and no scale of weights overflows or underflows.
    counts = [int(n) for n in token_counts]
    samples = [_normalise(weights, counts) for weights in weights_per_sample]
    common = math.prod(denominator for _, denominator in samples)
    scaled = [[u * (common // denominator) for u in numerators] for numerators, denominator in samples]
    return [sum(turn) / (common * len(samples)) for turn in zip(*scaled, strict=True)]


def spare_reports(credit: Sequence[float], token_counts: Sequence[int], reports: Set[int]) -> list[float]:
    """Credit for a negative advantage, in which the turns at the indices `reports` get at most the average.

    Otherwise the turn that admits a flaw would be blamed for it. To keep the total, every turn that is below
    the average moves the same part of the way towards it.
    """
    turns = list(enumerate(zip(credit, token_counts, strict=True)))
    excess = sum(max(0, own - 1) * n for k, (own, n) in turns if k in reports)
    shortfall = sum(max(0, 1 - own) * n for _, (own, n) in turns)
    part = excess / shortfall if shortfall else 0
    return [own + part * (1 - own) if own < 1 else 1.0 if k in reports else own for k, (own, _) in turns]


def _normalise(weights: Sequence[float], token_counts: list[int]) -> tuple[list[int], int]:
    """One sample's û, as numerators over one denominator."""
    ratios = [float(u).as_integer_ratio() for u in weights]
    scale = math.lcm(*(denominator for _, denominator in ratios))
    whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
    tokens = sum(token_counts)
    weighted_tokens = sum(u * n for u, n in zip(whole, token_counts, strict=True))
    return ([u * tokens for u in whole], weighted_tokens) if weighted_tokens else ([1] * len(whole), 1)
