"""TRL's GRPOTrainer in its own training loop, handed the batch where it would generate one."""

from typing import Any

import torch
from datasets import Dataset
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedTokenizerFast, PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from contest.plain import gradients_of, load_model
from contest.work import CLIP_HIGH, CLIP_LOW, KL_COEF, Batch, Setup


class _Given(GRPOTrainer):
    batch: Batch

    def _send_telemetry(self) -> None:
        pass

    def _generate_and_score_completions(self, _: Any) -> dict[str, Tensor]:
        """As in TRL's own, all is padded to the longest episode, and the base model is scored here."""
        episodes, prompt, device = self.batch.episodes, self.batch.prompt, self.accelerator.device
        ids = pad_sequence([torch.tensor(each.ids) for each in episodes], True).to(device)
        mask = pad_sequence([torch.ones(len(each.ids), dtype=torch.long) for each in episodes], True).to(
            device
        )
        own, sampled = torch.zeros_like(mask), torch.zeros(mask.shape, device=device)
        for row, each in enumerate(episodes):
            own[row, each.policy_positions] = 1
            sampled[row, each.policy_positions] = sampled.new_tensor(each.sampler_logprobs)
        with torch.no_grad(), self.model.disable_adapter():
            size = self.args.per_device_train_batch_size
            base, *_ = self._get_per_token_logps_and_entropies(
                self.model, ids, mask, ids.shape[1] - prompt, size
            )
        return {
            "prompt_ids": ids[:, :prompt],
            "prompt_mask": mask[:, :prompt],
            "completion_ids": ids[:, prompt:],
            "completion_mask": mask[:, prompt:],
            "tool_mask": own[:, prompt:],
            "old_per_token_logps": sampled[:, prompt:],
            "ref_per_token_logps": base,
            "advantages": sampled.new_tensor([each.advantages[0] for each in episodes]),
            "num_items_in_batch": own.sum(),
        }


class Contender(TrainerCallback):
    def __init__(self, setup: Setup) -> None:
        self.setup, self.trainer, self._gradients = setup, None, {}

    def step(self, batch: Batch) -> float:
        """Without what `train` does around a step, which a real run pays once."""
        self.trainer = self.trainer or self._trainer(len(batch.episodes))
        self.trainer.batch, self._gradients = batch, {}
        self.trainer.train()
        return self._ended - self._began

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._began = self.setup.clock()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._ended = self.setup.clock()

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        self._gradients = gradients_of(self.trainer.model)

    def gradients(self) -> dict[str, Tensor]:
        return self._gradients

    def _trainer(self, episodes: int) -> _Given:
        setup, words = self.setup, Tokenizer(WordLevel({"end": 0}, unk_token="end"))
        config = GRPOConfig(
            output_dir=str(setup.folder / "trl"),
            max_steps=1,
            learning_rate=0,
            max_grad_norm=1e30,
            num_generations=episodes,
            per_device_train_batch_size=setup.episodes,
            gradient_accumulation_steps=episodes // setup.episodes,
            gradient_checkpointing=setup.recompute,
            loss_type="dapo",
            epsilon=CLIP_LOW,
            epsilon_high=CLIP_HIGH,
            beta=KL_COEF,
            use_bias_correction_kl=False,
            use_cpu=setup.device == "cpu",
            bf16=setup.dtype == "bf16",
            dataloader_pin_memory=False,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = _Given(
            model=load_model(setup),
            reward_funcs=lambda completions, **_: [0.0] * len(completions),
            processing_class=PreTrainedTokenizerFast(
                tokenizer_object=words, eos_token="end", pad_token="end"
            ),
            train_dataset=Dataset.from_dict({"prompt": ["end"]}),
            args=config,
            callbacks=[self],
        )
        trainer.remove_callback(PrinterCallback)
        if "ref" in trainer.model.peft_config:  # a copy of the adapter, which only a loaded one gets
            trainer.model.delete_adapter("ref")
        return trainer
