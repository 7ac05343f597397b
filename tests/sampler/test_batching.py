"""Which tokens are forwarded, and together with which."""

import asyncio
import random

import pytest

from faraday.sampler.batcher import Batcher
from faraday.sampler.protocol import SamplerError
from tests.sampler.reference import Reference, begin, tokens


async def test_a_later_turn_prefills_only_what_is_new(start, passes):
    sampler = start()
    first = await begin(sampler, "a", tokens(30), 3)
    await begin(sampler, "a", tokens(30) + first.ids + tokens(10), 2)
    assert passes.lengths == [[30], [1], [1], [1 + 10], [1]]


@pytest.mark.parametrize(
    ("prompt", "prefilled"),
    [(tokens(30), 1), (tokens(30)[:12], 1), (tokens(30)[:12] + tokens(25, 1), 25), (tokens(40, 1), 40)],
    ids=["same", "shorter", "forked", "unrelated"],
)
async def test_a_prompt_that_does_not_extend_the_cache(start, passes, model, prompt, prefilled):
    sampler = start()
    await begin(sampler, "a", tokens(30), 3)
    Reference(model).check(prompt, await begin(sampler, "a", prompt))
    assert passes.lengths[3] == [prefilled]


async def test_turns_join_and_leave_a_running_batch(start, passes):
    sampler = start()
    turns = [begin(sampler, "a", tokens(5), 6)]
    async with passes.held_at(2):
        turns += [begin(sampler, "b", tokens(7, 1), 2), begin(sampler, "c", tokens(600, 2), 2)]
    await asyncio.gather(*turns)
    assert passes.lengths == [[5], [1], [1, 7, 505], [1, 1, 95], [1, 1], [1]]


async def test_siblings_prefill_their_prompt_once(start, passes, model):
    sampler, reference = start(), Reference(model)
    for completion in await asyncio.gather(*(begin(sampler, str(i), tokens(50), seed=i) for i in range(4))):
        reference.check(tokens(50), completion)
    assert passes.tokens == 50 + 3 + 4 * 7


async def test_the_longest_idle_episode_is_evicted(start, passes):
    sampler = start(cache_tokens=100)
    for seed, episode in enumerate("abc"):
        await begin(sampler, episode, tokens(39, seed), 1)
    await begin(sampler, "b", tokens(39, 1), 1)
    await begin(sampler, "a", tokens(39, 0), 1)
    assert passes.lengths[3:] == [[1], [39]]


async def test_a_long_turn_waits_for_room_and_is_not_overtaken(start, passes):
    sampler = start(cache_tokens=50)
    turns = [begin(sampler, "a", tokens(10), 2)]
    async with passes.held_at(1):
        turns += [begin(sampler, "long", tokens(49, 1), 1), begin(sampler, "short", tokens(3, 2), 1)]
    await asyncio.gather(*turns)
    assert passes.lengths == [[10], [1], [49], [3]]


async def test_many_episodes_finish_within_a_tight_cache(start, model, monkeypatch):
    held, step = [], Batcher.step

    def watched(self):
        step(self)
        held.append(sum(cache.capacity for cache in self._caches.values()))

    monkeypatch.setattr(Batcher, "step", watched)
    sampler, reference = start(cache_tokens=150), Reference(model)

    async def episode(seed):
        sizes, prompt = random.Random(seed), tokens(20, seed % 3)
        for _ in range(3):
            completion = await begin(sampler, str(seed), prompt, sizes.randint(1, 12), seed=seed)
            reference.check(prompt, completion)
            prompt = prompt + completion.ids + tokens(sizes.randint(1, 20), seed)

    await asyncio.gather(*map(episode, range(12)))
    assert 100 < max(held) <= 150


async def test_release_frees_the_cache(start, passes):
    sampler = start()
    await begin(sampler, "a", tokens(30), 1)
    await sampler.release("a")
    await sampler.release("never seen")
    await begin(sampler, "a", tokens(30), 1)
    assert passes.lengths == [[30], [30]]


async def test_cancelled_turns_are_not_decoded(start, passes):
    sampler = start(cache_tokens=1100)
    running, waiting = (begin(sampler, name, tokens(5), 1000) for name in "ab")
    async with passes.held_at(2):
        running.cancel()
        waiting.cancel()
    await begin(sampler, "c", tokens(9, 1), 2)
    assert passes.lengths == [[5], [1], [9], [1]]


async def test_release_abandons_running_and_waiting_turns(start, passes):
    sampler = start(cache_tokens=1100)
    turns = [begin(sampler, name, tokens(5), 1000) for name in "ab"]
    async with passes.held_at(2):
        await sampler.release("a")
        await sampler.release("b")
    for turn in turns:
        with pytest.raises(SamplerError, match="released"):
            await turn
    await begin(sampler, "c", tokens(9, 1), 1)
    assert passes.lengths == [[5], [1], [9]]


async def test_a_retry_replaces_the_running_turn(start, passes, model):
    sampler = start()
    first = begin(sampler, "a", tokens(5), 1000)
    async with passes.held_at(3):
        retry = begin(sampler, "a", tokens(5))
    with pytest.raises(SamplerError, match="replaced"):
        await first
    Reference(model).check(tokens(5), await retry)
