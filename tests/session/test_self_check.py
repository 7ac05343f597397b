"""The check at start-up, with the real trainer and each real sampler, and faults planted between them."""

import math
import shutil
from dataclasses import replace

import pytest
import pytest_asyncio
from safetensors.torch import load_file, save_file

from faraday.config.resolve import resolve
from faraday.errors import FaradayError
from faraday.sampler.in_process import InProcessSampler
from faraday.sampler.vllm import ServerSpec, VllmSampler, VllmServer
from faraday.session.models import trainer_spec
from faraday.session.self_check import check_sampler, gap_bound, is_checked
from faraday.trainer.spec import TokenSequence
from faraday.trainer.trainer import Trainer
from tests.support.chat_models import save_tokenizer
from tests.support.tiny_models import save_tiny_model

in_one_loop = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    home = tmp_path_factory.mktemp("self-check")
    tokens = len(save_tokenizer(home / "model"))
    save_tiny_model(home / "model", "qwen3", vocab_size=tokens, head_dim=32)
    words = f"""recipe=stage_iv profile=laptop model.name={home}/model run.dir={home}/run lora.rank=4
    rollout.context_tokens=2200 sampler.precision=fp32 trainer.precision=fp32 sampler.temperature=0.8"""
    return resolve(words.split())


@pytest.fixture(scope="module")
def model(settings):
    return settings.run.folder.with_name("model")


class LocalTrainer:
    def __init__(self, trainer):
        self.trainer = trainer

    async def save_probe(self, folder):
        self.trainer.save_probe(folder)

    async def probe_logprobs(self, sequences, adapter):
        return self.trainer.probe_logprobs(sequences, adapter)


@pytest.fixture(scope="module")
def trainer(settings, model):
    yield LocalTrainer(trainer := Trainer(trainer_spec(settings, model)))
    trainer.close()


@pytest_asyncio.fixture(
    scope="module", loop_scope="module", params=["in_process", pytest.param("vllm", marks=pytest.mark.vllm)]
)
async def real(request, model):
    if request.param == "in_process":
        yield (sampler := InProcessSampler(model, temperature=0.8, dtype="fp32"))
        sampler.close()
        return
    log = model.with_name("vllm.log")
    server = VllmServer(ServerSpec(model=model, device="cpu", context_tokens=2200, lora_rank=4, log=log))
    await (sampler := VllmSampler([server], temperature=0.8, model=model)).start()
    yield sampler
    await sampler.close()
    await server.close()


class Faulty:
    """A real sampler that is given another adapter or prompt than the trainer knows of."""

    def __init__(self, sampler, fault):
        self.sampler, self.fault, self.prompts, self.release = sampler, fault, [], sampler.release

    async def load(self, adapter, version):
        if adapter and self.fault == "skips a layer":
            file = shutil.copytree(adapter, adapter / "changed") / "adapter_model.safetensors"
            save_file({k: x * 0 if "0.mlp.down" in k else x for k, x in load_file(file).items()}, file)
            adapter = file.parent
        await self.sampler.load(adapter, version)

    async def sample(self, episode, prompt, **options):
        self.prompts.append(len(prompt))
        if (self.fault, len(self.prompts)) in [("loses the prompt", 1), ("loses the cache", 3)]:
            prompt = prompt[-64:]
        turn = await self.sampler.sample(episode, prompt, **options)
        if (self.fault, len(self.prompts)) == ("gives one NaN", 2):
            turn.logprobs[-1] = math.nan
        return turn


@in_one_loop
async def test_a_sound_sampler_passes_and_both_sides_are_left_as_they_were(settings, model, real, trainer):
    async def state():
        turn = await real.sample("a", [1, 2, 3], max_tokens=5, stop_ids=(), seed=0)
        await real.release("a")
        return replace(turn, logprobs=[]), trainer.trainer.logprobs([TokenSequence([1, 2, 3], [1, 2])])

    before = await state()
    await check_sampler(settings, model, sampler := Faulty(real, None), trainer)
    assert sampler.prompts == [2048, 2048, 2112]
    assert await state() == before
    assert not list(settings.run.folder.glob("checkpoints/*"))


@in_one_loop
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("loses the prompt", "With the base model, .* differ"),
        ("skips a layer", "With an adapter, .* differ .* LoRA kernels"),
        ("gives one NaN", "With an adapter, the sampler.* not finite"),
        ("loses the cache", "With an adapter and a cached prompt, .* differ .* prefix cache"),
    ],
)
async def test_a_planted_fault_is_caught_and_named(settings, model, real, trainer, fault, message):
    try:
        with pytest.raises(FaradayError, match=message):
            await check_sampler(settings, model, Faulty(real, fault), trainer)
    finally:
        await real.load(None, 0)


@pytest.mark.parametrize(
    ("words", "bound"),
    [
        ("profile=laptop", math.inf),
        ("profile=laptop sampler.max_gap=0.5", 0.5),
        ("profile=laptop sampler=vllm trainer.precision=fp32", 0.002),
        ("profile=laptop sampler=vllm", 0.1),
        ("profile=one_gpu", 0.1),
        ("profile=one_gpu sampler=in_process", 0.1),
        ("profile=one_gpu sampler.precision=fp8", 0.25),
        ("profile=one_gpu sampler.vllm_args=[--kv-cache-dtype=fp8]", 0.25),
    ],
)
def test_the_bound_follows_the_precisions_and_a_laptop_is_not_checked(words, bound):
    settings = resolve(["recipe=stage_iv", *words.split()])
    assert (gap_bound(settings) if is_checked(settings) else math.inf) == bound
