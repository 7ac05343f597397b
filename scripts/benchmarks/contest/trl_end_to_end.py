"""TRL's side of `scripts/bench end_to_end`: its GRPOTrainer, as its manual has a user run it."""

import argparse
import json
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from datasets import Dataset
from peft import LoraConfig
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer


class QuietTrainer(GRPOTrainer):
    def _send_telemetry(self) -> None:
        pass


class SaveAdapters(TrainerCallback):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_step_end(self, _args: Any, state: Any, _control: Any, model: Any, **_: Any) -> None:
        model.save_pretrained(self._folder / f"checkpoints/step_{state.global_step:06d}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="Faraday's settings, with the model's folder and the tasks")
    parser.add_argument("--precision", choices=["bf16", "fp32"])
    args = parser.parse_args()
    job = json.loads(args.job.read_bytes())
    train, loss, folder = job["train"], job["loss"], Path(job["run"]["dir"])
    file, _, name = job["env"].pop("name").rpartition(":")
    env, size = runpy.run_path(file)[name](**job["env"]), train["group_size"]

    async def reward(completions: list[Any], task: list[dict[str, Any]], **_: Any) -> list[float]:
        """Times size / (size − 1), a reward less its group's mean is Faraday's leave-one-out advantage."""
        rewards = []
        for [reply], fields in zip(completions, task, strict=True):
            submission = SimpleNamespace(task=SimpleNamespace(**fields), answer=reply["content"].strip())
            rewards.append(await env.score(submission, None) * size / (size - 1))
        return rewards

    rows = [
        {"prompt": [{"role": "user", "content": env.prompt(SimpleNamespace(**task))}], "task": task}
        for task in job["tasks"]
    ]
    config = GRPOConfig(
        output_dir=str(folder),
        seed=job["seed"],
        max_steps=train["steps"],
        shuffle_dataset=False,
        num_generations=size,
        per_device_train_batch_size=size * train["tasks_per_step"],
        max_completion_length=job["rollout"]["turn_tokens"],
        temperature=job["sampler"]["temperature"],
        learning_rate=job["optim"]["lr"],
        lr_scheduler_type="constant",
        max_grad_norm=job["optim"]["max_grad_norm"],
        scale_rewards="none",
        loss_type="dapo",
        epsilon=loss["clip_low"],
        epsilon_high=loss["clip_high"],
        beta=loss["kl_coef"],
        use_bias_correction_kl=False,
        gradient_checkpointing=False,
        use_cpu=True,
        bf16=args.precision == "bf16",
        model_init_kwargs={"dtype": "bfloat16" if args.precision == "bf16" else "float32"},
        dataloader_pin_memory=False,
        report_to="none",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    QuietTrainer(
        model=job["model"],
        reward_funcs=reward,
        train_dataset=Dataset.from_list(rows),
        args=config,
        peft_config=LoraConfig(
            r=job["lora"]["rank"], lora_alpha=job["lora"]["alpha"], target_modules="all-linear"
        ),
        callbacks=[SaveAdapters(folder)],
    ).train()


if __name__ == "__main__":
    main()
