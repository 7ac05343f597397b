"""Run the parts of a one-GPU run that need no Ray, on a real card. `scripts/gpu-check` runs each.

Each result is printed at once, as JSON. With --device cpu the model is tiny, and the sandbox has no GPU.
"""

import argparse
import asyncio
import json
import random
import shlex
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # Faraday need not be installed.

from faraday.sandbox import Bubblewrap, Limits, divide_gpus, open_sandbox
from faraday.trainer.spec import ScoredSequence, TrainerSpec

EPISODES, BOUND = 32, 0.1


def report(**figures: Any) -> None:
    print(json.dumps(figures), flush=True)


async def learning(device: str, folder: Path) -> None:
    """The in-process sampler and the trainer share the card, and pass an adapter from one to the other."""
    import torch
    from contest.work import LORA_RANK, QWEN3_0_6B, TINY, write_model

    from faraday.sampler.in_process import InProcessSampler
    from faraday.trainer.trainer import Trainer

    prompt_tokens, turn_tokens = (1024, 128) if device == "cuda" else (20, 4)
    with torch.device(device):
        write_model(folder, config := QWEN3_0_6B | ({} if device == "cuda" else TINY))
    options = {"device": device, "dtype": "bf16"}
    spec = TrainerSpec(folder / "model", LORA_RANK, LORA_RANK, lr=1e-4, micro_batch_tokens=8192, **options)
    text = random.Random(0).choices(range(config["vocab_size"]), k=prompt_tokens)
    prompts = [
        text[: prompt_tokens - episode * prompt_tokens // (2 * EPISODES)] for episode in range(EPISODES)
    ]

    async def play(episode: int) -> ScoredSequence:
        prompt = prompts[episode]
        turn = await sampler.sample(str(episode), prompt, max_tokens=turn_tokens, stop_ids=(), seed=episode)
        positions, advantages = (
            range(len(prompt), len(prompt) + turn_tokens),
            [(-1.0) ** episode] * turn_tokens,
        )
        return ScoredSequence([*prompt, *turn.ids], positions, turn.logprobs, advantages)

    async def compare(name: str) -> list[ScoredSequence]:
        start = time.perf_counter()
        turns = await asyncio.gather(*map(play, range(EPISODES)))
        rate = EPISODES * turn_tokens / (time.perf_counter() - start)
        pairs = zip(turns, trainer.logprobs(turns), strict=True)
        gap = fmean(
            abs(a - b) for turn, own in pairs for a, b in zip(turn.sampler_logprobs, own, strict=True)
        )
        report(**{name: {"sampled_tokens_a_second": round(rate), "mean_gap": round(gap, 4)}})
        if not gap <= BOUND:
            sys.exit(f"With {name}, the sampler and the trainer disagree.")
        return turns

    sampler = InProcessSampler(spec.model, cache_tokens=EPISODES * (prompt_tokens + turn_tokens), **options)
    with closing(sampler), closing(Trainer(spec)) as trainer:
        turns = await compare("the base model")
        trainer.step(turns)
        changes = zip(turns, trainer.logprobs(turns), strict=True)
        gain = fmean(t.advantages[0] * (fmean(own) - fmean(t.sampler_logprobs)) for t, own in changes)
        report(gain_in_logprob_along_the_advantage=round(gain, 4))
        if not gain > 0:
            sys.exit("The step didn't favour the turns with an advantage.")
        (checkpoint := folder / "checkpoint").mkdir()
        trainer.save(checkpoint)
        trainer.load(checkpoint)
        await sampler.load(checkpoint, 1)
        await compare("the trained adapter")
    report(tokens_a_second_of_generate=generate_rate(spec, checkpoint, prompts, turn_tokens))


def generate_rate(spec: TrainerSpec, adapter: Path, prompts: list[list[int]], tokens: int) -> int:
    """The same turns by transformers and peft, as TRL samples them by default. The second try counts."""
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(spec.model, dtype=torch.bfloat16).to(spec.device)
    model = PeftModel.from_pretrained(base, adapter)
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), True, -1, "left").to(spec.device)
    options = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": True, "top_k": 0}
    for _ in range(2):
        start = time.perf_counter()
        model.generate(input_ids=ids.clamp(min=0), attention_mask=ids >= 0, **options).tolist()
    return round(len(prompts) * tokens / (time.perf_counter() - start))


async def sandbox(device: str, folder: Path) -> None:
    """torch in a bubblewrap sandbox has the card that it was given, and otherwise none."""
    program = (
        "import torch; print(torch.ones(4, device='cuda').sum().item() if torch.cuda.is_available() else 0)"
    )
    if problems := (runtime := Bubblewrap()).problems():
        sys.exit("\n".join(problems))
    gpus = divide_gpus("shared" if device == "cuda" else "none", for_models=0, per_gpu=1).gpu_slots
    for gpu in (None, *gpus[:1]):
        (workspace := folder / f"with-gpu-{bool(gpu)}").mkdir()
        async with open_sandbox(runtime, workspace, limits=replace(Limits(), gpu=gpu)) as inside:
            result = await inside.run(f"python -W ignore -c {shlex.quote(program)}", timeout=60)
        report(**{gpu.description if gpu else "no GPU": result.output.strip()})
        if result.output.split()[-1:] != ["4.0" if gpu else "0"]:
            sys.exit("That is not the expected result.")


def main() -> None:
    parts = {part.__name__: part for part in (learning, sandbox)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="faraday-gpu-") as name:
        asyncio.run(parts[args.part](args.device, Path(name)))


if __name__ == "__main__":
    main()
