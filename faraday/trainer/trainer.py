"""The trainer: takes tokens with their advantages, and moves the adapter one optimiser step."""

import atexit
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import torch
from torch import Tensor

from faraday.algorithm import policy_loss
from faraday.errors import FaradayError
from faraday.trainer import checkpoint, hardware, layout
from faraday.trainer.base_model import BaseModel
from faraday.trainer.files import require_empty
from faraday.trainer.head import token_logprobs
from faraday.trainer.lora import Adapter
from faraday.trainer.model import Decoder
from faraday.trainer.packing import MicroBatch, pack
from faraday.trainer.spec import ScoredSequence, TokenSequence, TrainerSpec


class Trainer:
    """A frozen base model, a LoRA adapter on all its linear projections, and Adam. Not thread-safe."""

    def __init__(self, spec: TrainerSpec) -> None:
        self.spec = spec
        self.device = hardware.choose_device(spec)
        self.dtype = hardware.choose_dtype(spec)
        self._base = BaseModel(spec.model)
        shape = self._base.shape
        with ExitStack() as resources:
            resources.enter_context(hardware.process_groups(self.device))
            self._model = Decoder(shape, self.device, self.dtype, spec.recompute)
            self._base.load_into(self._model)
            self._adapter = Adapter(
                self._model, layout.linears(shape), spec.lora_rank, spec.lora_alpha, spec.seed
            )
            self._parameters = list(self._adapter.parameters().values())
            self._optimizer = torch.optim.Adam(self._parameters, spec.lr, spec.betas, spec.eps, fused=True)
            self._resources = resources.pop_all()
        self._closed = False
        atexit.register(self._resources.close)

    def step(self, sequences: Sequence[ScoredSequence]) -> dict[str, float]:
        """One step of the learning rule. Returns its metrics, all finite, as they were before the update.

        A non-finite gradient skips the update, and so does a step with no policy token.
        """
        total_tokens = sum(len(s.policy_positions) for s in sequences)
        counts = {
            "tokens/policy": float(total_tokens),
            "tokens/total": float(sum(len(s.ids) for s in sequences)),
        }
        if total_tokens == 0:
            return {"optim/skipped": 1.0} | counts

        self._optimizer.zero_grad()
        metrics: dict[str, float] = defaultdict(float)
        for batch in self._micro_batches(sequences):
            members = [sequences[i] for i in batch.members]
            with torch.no_grad(), self._adapter.disabled():
                base_logprobs, _ = self._forward(batch, self.spec.temperature)
            logprobs, entropies = self._forward(batch, self.spec.temperature)
            result = policy_loss(
                logprobs,
                logprobs.new_tensor([x for s in members for x in s.sampler_logprobs]),
                base_logprobs,
                logprobs.new_tensor([x for s in members for x in s.advantages]),
                total_tokens=total_tokens,
                clip_low=self.spec.clip_low,
                clip_high=self.spec.clip_high,
                icepop=self.spec.icepop,
                kl_coef=self.spec.kl_coef,
            )
            result.loss.backward()
            for name, share in {
                "loss/total": result.loss,
                "loss/clip_fraction": result.clip_fraction,
                "loss/non_finite_tokens": result.non_finite_tokens,
                "icepop/masked_fraction": result.masked_fraction,
                "policy/entropy": entropies.nan_to_num(0, 0, 0).sum() / total_tokens,
                "policy/kl": result.kl,
                "sampler/js_divergence": result.js_divergence,
                "sampler/logprob_gap": result.logprob_gap,
            }.items():
                metrics[name] += share.nan_to_num().item()

        grad_norm = self._update(self.spec.lr)
        return {
            **metrics,
            "optim/grad_norm": grad_norm or 0.0,
            "optim/skipped": float(grad_norm is None),
            **counts,
        }

    def imitate(self, sequences: Sequence[TokenSequence], lr: float) -> dict[str, float]:
        """One supervised step at rate `lr`, on the policy tokens' mean cross-entropy at temperature 1."""
        total_tokens = sum(len(s.policy_positions) for s in sequences)
        if total_tokens == 0:
            raise ValueError("there is no policy token to imitate")
        if not 0 <= lr < math.inf:
            raise ValueError(f"lr must be finite and at least 0, not {lr}")

        self._optimizer.zero_grad()
        loss = 0.0
        for batch in self._micro_batches(sequences):
            logprobs, _ = self._forward(batch, temperature=1.0)
            share = -logprobs.sum() / total_tokens
            share.backward()
            loss += share.item()

        grad_norm = self._update(lr)
        if grad_norm is None:
            raise FaradayError(
                f"Supervised training met a non-finite gradient at rate {lr:g}. "
                "Lower the rate, and check that the base model's weights are finite."
            )
        return {"loss/total": loss, "optim/grad_norm": grad_norm}

    def logprobs(self, sequences: Sequence[TokenSequence], *, adapter: bool = True) -> list[list[float]]:
        """The log-probabilities of each sequence's policy tokens, at the spec's temperature."""
        result: list[list[float]] = [[] for _ in sequences]
        with torch.no_grad(), nullcontext() if adapter else self._adapter.disabled():
            for batch in self._micro_batches(sequences):
                logprobs, _ = self._forward(batch, self.spec.temperature)
                counts = [len(sequences[i].policy_positions) for i in batch.members]
                for i, own in zip(batch.members, logprobs.split(counts), strict=True):
                    result[i] = own.tolist()
        return result

    def save(self, folder: Path) -> None:
        """Write a PEFT adapter and Adam's state into an empty folder."""
        self._require_open()
        require_empty(folder)
        checkpoint.save(folder, self._adapter, self._optimizer, self.spec.model)

    def load(self, folder: Path) -> None:
        """Take the adapter and Adam's state from `folder`. Adam starts afresh if it holds only an adapter."""
        self._require_open()
        checkpoint.load(folder, self._adapter, self._optimizer)

    def export_merged(self, folder: Path) -> None:
        """Write a standalone Hugging Face model into an empty folder, in the base's stored dtype."""
        self._require_open()
        require_empty(folder)
        self._base.export_merged(self._adapter, folder)

    def close(self) -> None:
        """Free the weights and leave the process groups. Closing twice does no harm."""
        self._closed = True
        self._optimizer.state.clear()
        self._model.to_empty(device="meta")
        self._resources.close()
        atexit.unregister(self._resources.close)

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("the trainer is closed")

    def _micro_batches(self, sequences: Sequence[TokenSequence]) -> Iterator[MicroBatch]:
        self._require_open()
        vocab_size = self._base.shape.vocab_size
        for i, sequence in enumerate(sequences):
            if sequence.ids and not 0 <= min(sequence.ids) <= max(sequence.ids) < vocab_size:
                raise ValueError(
                    f"sequence {i} has a token id outside the model's vocabulary of {vocab_size}"
                )
        return pack(sequences, self.spec.micro_batch_tokens, self.device)

    def _forward(self, batch: MicroBatch, temperature: float) -> tuple[Tensor, Tensor]:
        """The log-probability and the entropy at each policy token."""
        # Siblings that write the same token after the same beginning need the head only once.
        pairs = torch.stack([batch.predictors, batch.targets])
        (predictors, targets), copies = pairs.unique(dim=1, return_inverse=True)
        states = self._model.states(batch)[predictors]
        logprobs, entropies = token_logprobs(states, self._model.head_weight, targets, temperature)
        return logprobs[copies], entropies[copies]

    def _update(self, lr: float) -> float | None:
        """Apply the accumulated gradient and return its norm before clipping, or None if not finite."""
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self.spec.max_grad_norm).item()
        if not math.isfinite(norm):
            return None
        self._optimizer.param_groups[0]["lr"] = lr
        self._optimizer.step()
        return norm
