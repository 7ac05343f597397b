from statistics import fmean, pstdev

import pytest

from faraday.config.resolve import resolve
from faraday.envs.replication.practice.demonstrator import Demonstrator
from faraday.errors import FaradayError
from faraday.rollout.renderer import Renderer
from faraday.rollout.tools import TOOLS, Toolbox, ViewImage
from faraday.session.sft_data import examples, recorded_episodes, warm_start_warnings
from faraday.store.episode import Ending, EpisodeLog, Message, Reply, ToolCall, Turn
from faraday.store.run_folder import RunFolder
from tests.support.chat_models import save_tokenizer
from tests.support.invented_run import OWN_ENV_WITH_TOOL
from tests.support.records import PROMPT, episode, verdict


def turn(text, invalid_calls=0, answered=True):
    results = [Message(role="tool", content="result")] if answered else []
    return Turn(reply=Reply(content=text), results=results, invalid_calls=invalid_calls)


@pytest.fixture
def targets(tmp_path):
    tokenizer, chat = save_tokenizer(tmp_path), Renderer(tmp_path)

    def text_of(played, context_tokens=1000):
        (sequence,) = examples([played], chat, context_tokens)
        return tokenizer.decode([sequence.ids[i] for i in sequence.policy_positions])

    return text_of


def test_only_the_policys_well_formed_turns_are_imitated(targets):
    assert (
        targets(episode([turn("a"), turn("bad", 1), turn("b", answered=False)])) == "a<|im_end|>b<|im_end|>"
    )


def test_a_look_at_an_image_is_not_imitated(targets):
    look = Turn(
        reply=Reply(calls=[ToolCall(name="view_image", arguments={"path": "plot.png"})]),
        results=[Message(role="tool", content="Image 1", image="AAAA")],
    )
    tools = list(Toolbox([*TOOLS.values(), ViewImage]).schemas)
    assert targets(episode([look, turn("b")]).model_copy(update={"tools": tools}), 9000) == "b<|im_end|>"


def test_a_turn_that_was_cut_short_or_does_not_fit_is_not(targets):
    assert targets(episode([turn("a"), turn("b", answered=False)], Ending.TURN_TOO_LONG)) == "a<|im_end|>"
    assert targets(episode([turn("a"), turn("z" * 500)]), context_tokens=200) == "a<|im_end|>"


def test_the_best_episodes_are_chosen_and_held_out_ones_never(tmp_path):
    for split, name, reward in [("train", "good", 0.9), ("train", "poor", 0.2), ("test", "secret", 1.0)]:
        folder = RunFolder(tmp_path).rollout(split, 1, name, 0)
        EpisodeLog(folder.episode, name, PROMPT, split).end(Ending.FINISHED, 1)
        folder.save_verdicts([verdict(reward, [])])
    EpisodeLog(tmp_path / "unfinished" / "episode.jsonl", "unfinished", PROMPT)
    assert [found.task_id for found in recorded_episodes(tmp_path, None)] == ["good", "poor"]
    assert [found.task_id for found in recorded_episodes(tmp_path, 0.8)] == ["good"]
    assert [found.task_id for found in recorded_episodes(tmp_path, None, held_out={"good"})] == ["poor"]
    with pytest.raises(FaradayError, match=r"a reward of 0\.95 or more"):
        recorded_episodes(tmp_path, 0.95)


async def test_demonstrations_are_well_formed_and_of_mixed_quality(harness):
    submissions = [await harness.play(policy=Demonstrator(str(n))) for n in range(16)]
    rewards = [(await harness.judge.judge(submission, harness.sitting())).score for submission in submissions]
    assert not any(turn.invalid_calls for submission in submissions for turn in submission.episode.turns)
    assert 0.2 < fmean(rewards) < 0.65 and pstdev(rewards) > 0.15


def test_a_run_is_warned_when_its_model_needs_a_warm_start_that_it_will_not_get(tmp_path):
    (tmp_path / "sums.py").write_text(OWN_ENV_WITH_TOOL)
    save_tokenizer(model := tmp_path / "model")

    def warnings(name, *words):
        given = [f"env={tmp_path}/sums.py:{name}", "profile=laptop", f"model.name={model}", *words]
        return list(warm_start_warnings(resolve(given)))

    assert warnings("Sums") == []
    unused, hidden = warnings("Calculator", f"warm_start.episodes={tmp_path}")
    assert "warm_start.steps is 0" in unused and "doesn't show tools" in hidden
    assert warnings("Calculator", f"warm_start.episodes={tmp_path}", "warm_start.steps=4") == []
    (model / "trained_on.json").write_text("{}")  # as `faraday warm-start --out` leaves it
    assert warnings("Calculator") == []
