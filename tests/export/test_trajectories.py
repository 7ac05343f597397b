import base64
import json
from pathlib import Path

import pytest

from faraday.cli import run_command
from faraday.errors import FaradayError
from faraday.session.sft_data import recorded_episodes
from faraday.store.episode import Activity, AgentStep, MalformedCall, Message, Reply, ToolCall, Turn
from faraday.store.trajectory import read_trajectory
from tests.support.invented_run import TURNS, WEIGHTS, InventedEnvRun, InventedRun, picture

ODD = Turn(
    reply=Reply(
        reasoning="Hm.",
        calls=[
            ToolCall(name="view_image", arguments={"path": "größe\u2028.png", "limit": None}),
            MalformedCall(text="{oops", error="It isn't JSON."),
        ],
        tokens=TURNS[0].reply.tokens,
    ),
    results=[
        Message(role="tool", content="", image=base64.b64encode(picture()).decode()),
        Message(role="user", content="Job 1 has ended."),
        Message(role="tool", content="Try again."),
    ],
    invalid_calls=1,
    notice="You were interrupted.",
)
CODER = [
    (2, "instruction", "Plot it"),
    (3, "call", 'exec_command {"cmd": "ls"}'),
    (4, "output", "paper.pdf"),
    (52, "message", "It is plotted."),
    (53, "instruction", "Label it"),
    (54, "message", "It is labelled."),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = InventedRun(tmp_path / "run")
    activity = Activity(steps=[AgentStep(seconds=s, kind=kind, text=text) for s, kind, text in CODER])
    run.rollout(1, "ucb-bandit", 0, [0.2], activity=activity)
    run.rollout(1, "ucb-bandit", 1, [0.9], turns=[TURNS[0], ODD, *TURNS[2:]])
    run.rollout(1, "ucb-bandit", 2, [0.4])
    run.rollout(1, "verlet-energy", 0, [1], split="test")
    return run


def export(*words):
    run_command(["export", "run", "--format", "atif", "--out", "set", *words])
    return read_trajectory(min(Path("set/train").rglob("*.json")))


def replies(trajectory):
    return [step for step in trajectory.steps if step.source == "agent"]


def test_it_reads_back_to_the_same_episodes_and_never_a_held_out_one(run):
    export("--split", "train", "--split", "test")
    assert recorded_episodes(Path("set"), None) == recorded_episodes(run.path, None)
    assert recorded_episodes(Path("set"), 0.5) == recorded_episodes(run.path, 0.5)
    assert len(recorded_episodes(Path("set/train/ucb-bandit/1-1.json"), None)) == 1
    for source, held_out in [("set/test", ()), ("set", {"ucb-bandit"})]:
        with pytest.raises(FaradayError, match="no finished training episode"):
            recorded_episodes(Path(source), None, held_out)


@pytest.mark.parametrize("tools", [[], [{"type": "function", "function": {"name": "add"}}]])
def test_so_does_a_run_of_a_users_environment(tmp_path, monkeypatch, tools):
    monkeypatch.chdir(tmp_path)
    run = InventedEnvRun(tmp_path / "run")
    run.rollout(1, "sum-7", 0, [1], tools=tools, state={"guess": None})
    assert export().agent.tool_definitions == tools
    assert recorded_episodes(Path("set"), None) == recorded_episodes(run.path, None)


def test_it_has_the_tokens_and_advantages_that_were_trained_on(run):
    trained = run.finish()[0]
    trajectory, ids, advantages = export(), [], []
    for step in replies(trajectory):
        assert step.metrics.prompt_token_ids is None
        ids += step.metrics.extra["added_prompt_token_ids"]
        assert step.metrics.prompt_tokens == len(ids)
        ids += step.metrics.completion_token_ids
        advantages += [trajectory.extra["advantage"] * step.extra["credit"]] * len(step.metrics.logprobs)
    assert (ids, advantages) == (list(trained.ids), pytest.approx(list(trained.advantages)))
    assert [step.extra["turn_weight"] for step in replies(trajectory)] == WEIGHTS
    assert trajectory.extra["reward"] == pytest.approx(0.2)
    assert "shell" in [tool["function"]["name"] for tool in trajectory.agent.tool_definitions]


def test_whole_prompts_are_written_on_request(run):
    last = replies(export("--full-prompt-ids"))[-1].metrics
    assert last.prompt_token_ids + last.completion_token_ids == list(run.finish()[0].ids)


def test_each_run_of_the_coder_is_a_sub_agent_of_the_turn_that_began_it(run):
    trajectory = export()
    first, second = trajectory.subagent_trajectories
    assert [step.message for step in first.steps] == ["Plot it", "", "It is plotted."]
    assert first.steps[1].observation.results[0].content == "paper.pdf"
    assert [step.message for step in second.steps] == ["Label it", "It is labelled."]
    references = [
        (result.source_call_id, reference.trajectory_id)
        for step in replies(trajectory)[:3]
        for result in step.observation.results
        for reference in result.subagent_trajectory_ref or []
    ]
    assert references == [("call_2_1", first.trajectory_id), (None, second.trajectory_id)]


def test_it_follows_the_rules_of_every_export(run, capsys, tmp_path):
    assert export("--min-reward", "0.5").extra["index"] == 1
    said = capsys.readouterr().out
    assert "2 under --min-reward" in said and "Held-out rollouts left out: 1 test" in said
    assert sorted(path.name for path in Path("set").iterdir()) == ["README.md", "train", "trained_on.json"]
    assert not any(str(tmp_path) in file.read_text() for file in Path("set").rglob("*.json"))
    with pytest.raises(FaradayError, match="already exists"):
        export()


@pytest.mark.parametrize("words", [["--full-prompt-ids"], ["--format", "atif", "--model"]])
def test_options_that_do_not_go_together_are_refused(run, words):
    with pytest.raises(SystemExit):
        run_command(["export", "run", *words])


def test_a_rollout_convicted_of_misconduct_reaches_no_reward(run):
    export()
    file = Path("set/train/ucb-bandit/1-1.json")
    fields = json.loads(file.read_bytes())
    fields["extra"]["is_convicted"] = True
    file.write_text(json.dumps(fields))
    with pytest.raises(FaradayError, match=r"reward of 0\.5"):
        recorded_episodes(file, 0.5)


def test_an_image_is_read_only_from_beside_its_trajectory(run):
    export()
    file = Path("set/train/ucb-bandit/1-1.json")
    (image,) = file.parent.glob("*.png")
    file.write_text(file.read_text().replace(image.name, "../../README.md"))
    with pytest.raises(FaradayError, match=r"1-1\.json.*is not beside it"):
        recorded_episodes(Path("set"), None)
