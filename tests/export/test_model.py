import json
import shutil

import pytest
import torch
from huggingface_hub import ModelCard
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from faraday.cli import run_command
from faraday.errors import FaradayError
from faraday.session.lineage import model_training_data
from faraday.session.models import hash_model
from tests.support.chat_models import save_chat_model
from tests.support.invented_run import REPLICATION_WORDS, InventedEnvRun, InventedRun

IDS = torch.arange(12)[None]


def trained(tmp_path, dtype=torch.float32, size=0.05, kind=InventedRun, **options):
    """A run with one checkpoint, and what peft makes of it."""
    run = kind(tmp_path / "run", "model.name=someone/tiny").train(1)
    save_chat_model(base := run.folder.base_model)
    AutoModelForCausalLM.from_pretrained(base, dtype=dtype).save_pretrained(base)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(r=4, lora_alpha=12, target_modules="all-linear", **options))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=size)
    model.save_pretrained(checkpoint := run.folder.checkpoint(1))
    stamp = {"format": 1, "step": 1, "model_hash": hash_model(base)}
    (checkpoint / "faraday.json").write_text(json.dumps(stamp))
    return run, model(IDS).logits


def logits(folder):
    return AutoModelForCausalLM.from_pretrained(folder)(IDS).logits


def test_the_merged_model_stands_alone_and_equals_peft(tmp_path):
    run, expected = trained(tmp_path)
    assert not torch.allclose(logits(run.folder.base_model), expected, atol=1e-2)
    run_command(["export", str(run.path), "--model", "--out", str(out := tmp_path / "merged")])
    shutil.rmtree(run.path)
    torch.testing.assert_close(logits(out), expected, atol=1e-4, rtol=0)
    assert AutoTokenizer.from_pretrained(out).chat_template
    card = ModelCard.load(out / "README.md")
    assert card.data.base_model == "someone/tiny" and "no held-out score" in card.text
    assert str(tmp_path) not in card.content


def test_once_it_is_published_its_papers_still_count_as_seen(tmp_path, monkeypatch, practice):
    run, _ = trained(tmp_path)
    cached = tmp_path / "hub/models--someone--tuned"
    run_command(["export", str(run.path), "--model", "--out", str(cached / "snapshots" / ("a" * 40))])
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    assert (
        "Not held out"
        in model_training_data("someone/tuned").contamination_warnings([practice["ucb-bandit"]])[0]
    )


def test_an_update_that_bf16_would_round_away_is_warned_of_and_can_be_kept(tmp_path, capsys):
    run, expected = trained(tmp_path, torch.bfloat16, size=1e-4)
    run_command(["export", str(run.path), "--model", "--out", str(tmp_path / "rounded")])
    assert "--fp32" in capsys.readouterr().out
    run_command(["export", str(run.path), "--model", "--fp32", "--out", str(tmp_path / "exact")])
    torch.testing.assert_close(logits(tmp_path / "exact"), expected, atol=1e-4, rtol=0)


def test_a_lone_checkpoint_takes_its_own_base_and_no_other(tmp_path):
    run, expected = trained(tmp_path)
    words = [
        shutil.move(run.folder.checkpoint(1), tmp_path / "lone"),
        "--model",
        "--out",
        tmp_path / "merged",
    ]
    base = shutil.move(run.folder.base_model, tmp_path / "moved")
    save_chat_model(tmp_path / "other")
    AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16).save_pretrained(tmp_path / "other")
    for more, fault in [([], "as --base"), (["--base", tmp_path / "other"], "was not trained on")]:
        with pytest.raises(FaradayError, match=fault):
            run_command(["export", *map(str, words + more)])
    assert not (tmp_path / "merged").exists()
    run_command(["export", *map(str, [*words, "--base", base])])
    torch.testing.assert_close(logits(tmp_path / "merged"), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("has_generation_config", [True, False])
def test_the_merged_model_stops_at_the_token_with_which_its_template_ends_a_turn(
    tmp_path, has_generation_config
):
    run, _ = trained(tmp_path)
    base, stamp = run.folder.base_model, run.folder.checkpoint(1) / "faraday.json"
    if not has_generation_config:
        (base / "generation_config.json").unlink()
        stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"model_hash": hash_model(base)}))
    run_command(["export", str(run.path), "--model", "--out", str(out := tmp_path / "merged")])
    end = AutoTokenizer.from_pretrained(out).convert_tokens_to_ids("<|im_end|>")

    def written(folder):
        model = AutoModelForCausalLM.from_pretrained(folder)
        return model.generate(IDS, max_new_tokens=3, sequence_bias=[[[end], 1e4]])[0, 12:].tolist()

    assert (written(base), written(out)) == ([end] * 3, [end])


def test_an_adapter_with_another_scale_equals_peft_and_one_of_another_base_is_refused(tmp_path):
    run, expected = trained(tmp_path, use_rslora=True)
    run_command(["export", str(run.path), "--model", "--out", str(tmp_path / "merged")])
    torch.testing.assert_close(logits(tmp_path / "merged"), expected, atol=1e-4, rtol=0)
    run, _ = trained(tmp_path / "pissa", init_lora_weights="pissa")
    with pytest.raises(FaradayError, match="init_lora_weights=pissa"):
        run_command(["export", str(run.path), "--model", "--out", str(tmp_path / "wrong")])


def test_the_card_of_a_users_environment_names_it_and_nothing_of_replication(tmp_path):
    run, _ = trained(tmp_path, kind=InventedEnvRun)
    run_command(["export", str(run.path), "--model", "--out", str(tmp_path / "merged")])
    card = (tmp_path / "merged/README.md").read_text()
    assert "| Environment | `run_env.py:Sums` |" in card and "recipe=grpo env=run_env.py:Sums" in card
    assert "36 tasks" in card and str(tmp_path) not in card and not REPLICATION_WORDS.search(card)
