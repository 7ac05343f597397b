"""Estimate the trainer's speed on H100s with no GPU, by tracing one rank's step on fake CUDA tensors.

The defaults are the `paper` profile's. The counts are measured.
The times are estimates, from assumed rates. docs/status.md has the method.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faraday.errors import FaradayError
from faraday.trainer.architecture import KNOWN, check_layout, read_architecture
from faraday.trainer.spec import Rank, ScoredSequence, TrainerSpec

if TYPE_CHECKING:
    from fake_gpu.ledger import Ledger

PEAK_FLOPS, MATMUL_FLOPS = 989e12, 680e12
ATTENTION_FLOPS = {
    ("2", "forward"): 320e12,
    ("2", "back"): 270e12,
    ("4", "forward"): 690e12,
    ("4", "back"): 314e12,
}
BANDWIDTH, NCCL_BANDWIDTH = 0.8 * 3.35e12, 330e9
EAGER_SHARE, TRITON_SHARE = 0.85, 0.6  # of that bandwidth
SCAN_SECONDS = 1.2e-6 / 64  # for each token, in chunks of 64


def estimate_seconds(ledger: "Ledger", tokens: int) -> dict[str, float]:
    """Nothing is taken to overlap."""
    return {
        "matmuls": sum(
            count * max(flops / MATMUL_FLOPS, moved / BANDWIDTH)
            for (flops, moved), count in ledger.matmuls.items()
        ),
        "attention": sum(flops / ATTENTION_FLOPS[kind] for kind, flops in ledger.attention_flops.items()),
        "eager": ledger.eager_bytes.total() / (EAGER_SHARE * BANDWIDTH),
        "nccl": ledger.sent_bytes / NCCL_BANDWIDTH,
        "delta_net": ledger.triton_bytes / (TRITON_SHARE * BANDWIDTH) + ledger.scans * tokens * SCAN_SECONDS,
    }


def trace_step(spec: TrainerSpec, sequence: ScoredSequence, has_flash_4: bool) -> "Ledger":
    import torch
    from fake_gpu import hopper
    from fake_gpu.ledger import Ledger
    from torch._subclasses.fake_tensor import FakeTensorMode

    from faraday.trainer.hf_checkpoint import HFCheckpoint
    from faraday.trainer.trainer import Trainer

    class NoWeights(HFCheckpoint):
        def load_into(self, *_: Any) -> None:
            pass

    hopper.pretend(ledger := Ledger(), has_flash_4=has_flash_4)
    with FakeTensorMode(), torch.autograd.set_multithreading_enabled(False), ledger:
        trainer = Trainer(spec, Rank(0, 0, "file:///unused", loopback=True), base=NoWeights(spec.model))
        trainer._update(spec.lr)  # Adam makes its state in the first step
        ledger.reset()
        trainer.step([sequence])
        trainer.close()
    return ledger


def measure(args: argparse.Namespace) -> dict[str, Any]:
    from gpu import planned_gb, step_flops

    config = dict(KNOWN[args.model].get("text_config", KNOWN[args.model]))
    config["num_hidden_layers"] = args.layers or config["num_hidden_layers"]
    check_layout(shape := read_architecture(config), args.tp, args.cp)
    ids = random.Random(0).choices(range(shape.vocab_size), k=args.tokens + 1)
    positions = range(args.tokens, 0, -4)[::-1]
    sequence = ScoredSequence(ids, positions, [-1.0] * len(positions), [1.0] * len(positions))
    layout = {"tensor_parallel": args.tp, "context_parallel": args.cp, "lora_rank": args.lora_rank}
    layout |= {"recompute": True, "keep_attention": args.keep_attention, "keep_layers": args.keep_layers}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        spec = TrainerSpec(Path(folder), lora_alpha=1, lr=1e-6, device="cuda", dtype="bf16", **layout)
        ledger = trace_step(spec, sequence, args.flash_attention == 4)

    seconds = estimate_seconds(ledger, args.tokens)
    total = sum(seconds.values())
    needed = step_flops(shape, args.lora_rank, args.tokens, len(positions)) / spec.ranks
    if shape.head_size != 256:
        print("The rates for attention are those of a head size of 256. Smaller heads should do better.")
    print("Most eager traffic, in GB:")
    for name, moved in ledger.eager_bytes.most_common(12):
        print(f"{moved / 1e9:9,.1f}  {name}")
    return {
        "estimated": ["share_of_peak", "tokens_a_second", "seconds"],
        "share_of_peak": round(needed / total / PEAK_FLOPS, 4),
        "tokens_a_second": round(args.tokens / total),
        "seconds": {name: round(part, 3) for name, part in seconds.items()},
        "eager_gb": round(ledger.eager_bytes.total() / 1e9, 1),
        "sent_gb": round(ledger.sent_bytes / 1e9, 1),
        "matmul_tflop": round(sum(flops * n for (flops, _), n in ledger.matmuls.items()) / 1e12, 1),
        "attention_tflop": round(ledger.attention_flops.total() / 1e12, 1),
        "peak_gb": round(ledger.peak / 1e9, 1),
        "planned_gb": planned_gb(shape, spec, args.tokens),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", choices=KNOWN, default="Qwen/Qwen3.6-27B", help="whose shape is traced")
    parser.add_argument("--tokens", type=int, default=131_072, help="of which a quarter are the policy's")
    parser.add_argument("--layers", type=int, help="if not all")
    parser.add_argument("--tp", type=int, default=2, help="tensor parallelism")
    parser.add_argument("--cp", type=int, default=4, help="context parallelism")
    parser.add_argument("--lora-rank", type=int, default=128, help="the adapter's")
    parser.add_argument("--flash-attention", type=int, choices=[2, 4], default=4, help="its version")
    parser.add_argument(
        "--keep-attention", action=argparse.BooleanOptionalAction, default=True, help="through recompute"
    )
    parser.add_argument("--keep-layers", type=int, default=4, help="that are not recomputed")
    args = parser.parse_args()
    folder = Path(sys.prefix, "fake-gpu")
    if os.environ.get("LD_PRELOAD") != (library := str(folder / "device.so")):
        if subprocess.run(
            [Path(__file__).resolve().parents[1] / "setup-fake-gpu", sys.executable]
        ).returncode:
            sys.exit(1)
        os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": library})
    sys.path.append(str(folder))
    try:
        print(json.dumps(measure(args)))
    except FaradayError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
