"""Other agents' ATIF trajectories as demonstrations."""

import json

import pytest

from faraday.config.resolve import resolve
from faraday.errors import FaradayError
from faraday.rollout.renderer import Renderer
from faraday.rollout.tools import tool_schemas
from faraday.session.sft_data import examples, recorded_episodes, warm_start_episodes
from faraday.store.episode import ToolCall
from tests.support.chat_models import save_tokenizer

ASK = {"source": "user", "message": "Count the files."}
IMAGE = {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}}


def say(text, heard=None, **fields):
    observation = {"observation": {"results": [{"content": heard}]}} if heard else {}
    return {"source": "agent", "message": text, **observation, **fields}


def call(text, name="shell", arguments=None, result="3", **fields):
    calls = [{"tool_call_id": "c", "function_name": name, "arguments": arguments or {"command": "ls"}}]
    observation = {"results": [{"source_call_id": "c", "content": result}]}
    return say(text, tool_calls=calls, observation=observation, **fields)


def write(file, *steps, agent=None, **fields):
    file.parent.mkdir(parents=True, exist_ok=True)
    numbered = [{"step_id": n, **step} for n, step in enumerate(steps, 1)]
    agent = {"name": "other", "version": "1"} | (agent or {})
    file.write_text(json.dumps({"schema_version": "ATIF-v1.7", "agent": agent, "steps": numbered, **fields}))
    return file


def trial(folder, task, rewards, **fields):
    result = {"task_name": f"org/{task}-v2", "task_id": {"path": f"tasks/{task}"}}
    write(folder / "agent/trajectory.json", ASK, say(folder.name))
    (folder / "result.json").write_text(
        json.dumps(result | {"verifier_result": {"rewards": rewards}} | fields)
    )


def read(source, min_reward=None, held_out=()):
    said = []
    episodes = recorded_episodes(source, min_reward, held_out, offered=tool_schemas(), report=said.append)
    return episodes, "".join(said)


def imitated(episodes):
    return [turn.reply.content for episode in episodes for turn in episode.turns if not turn.invalid_calls]


def test_a_job_gives_its_agents_trajectories_with_the_trials_rewards(tmp_path):
    trial(tmp_path / "a", "count", {"reward": 1, "style": 0})
    trial(tmp_path / "b", "count", {"x": 1, "y": 0})
    trial(tmp_path / "c", "count", {"reward": 1}, reward_valid=False)
    trial(tmp_path / "d", "sort", {"reward": 1})
    write(tmp_path / "a/artifacts/trajectory.json", ASK, say("left by the agent"))
    write(tmp_path / "e/agent/trajectory.json", ASK, say("under way"))
    (tmp_path / "e/trial.log").touch()
    (tmp_path / "result.json").write_text("{}")
    assert imitated(read(tmp_path)[0]) == ["a", "b", "c", "d"]
    episodes, said = read(tmp_path, 0.8, {"sort"})
    assert imitated(episodes) == ["a"] and episodes[0].task_id == "count"
    assert all(words in said for words in ("is under", "no reward", "held out", "not finished"))
    assert imitated(read(tmp_path / "b/agent/trajectory.json", 0.5)[0]) == ["b"]
    with pytest.raises(FaradayError, match="held out"):
        read(tmp_path / "d/agent", None, {"sort-v2"})


def test_shell_commands_become_ours_and_other_tools_are_only_context(tmp_path):
    file = write(
        tmp_path / "a.json",
        {"source": "system", "message": "Be brief."},
        ASK,
        {"source": "system", "message": "Be kind."},
        say("First,"),
        call("list.", "exec_command", {"cmd": "ls", "workdir": "/my app"}),
        call("Read.", "Read", {"file_path": "a"}),
        call("Serve.", "Bash", {"command": "serve", "run_in_background": True}),
        call("As a list.", "shell", {"command": ["ls"]}),
        {"source": "system", "message": "Hurry."},
        say("Three."),
    )
    (episode,), said = read(file)
    assert [message.content for message in episode.prompt] == ["Be brief.\n\nBe kind.", ASK["message"]]
    assert episode.turns[0].reply.calls == [
        ToolCall(name="shell", arguments={"command": "cd '/my app' || exit\nls"})
    ]
    assert [message.role for message in episode.turns[-2].results] == ["tool", "user"]
    assert "'Read' that no tool here takes" in said and str(file) in said

    tokenizer = save_tokenizer(tmp_path / "model")
    (sequence,) = examples([episode], Renderer(tmp_path / "model"), 100_000)
    learned = tokenizer.decode([sequence.ids[i] for i in sequence.policy_positions])
    assert "First,\n\nlist." in learned and "Three." in learned
    assert not any(text in learned for text in ("Read", "Serve", "As a list"))


def test_claude_codes_results_are_read_without_harbors_remarks(tmp_path):
    step = call("List.", "Bash", result="3\n\n[stdout]\n3")
    original = {"tool_result_metadata": {"raw_tool_result": {"content": "3"}}}
    step["observation"]["results"][0]["extra"] = original
    (episode,), _ = read(write(tmp_path / "a.json", ASK, step))
    assert episode.turns[0].results[0].content == "3"


def test_a_trajectory_that_defines_its_tools_is_shown_with_them(tmp_path):
    agent = {"tool_definitions": [{"name": "Bash", "parameters": {"type": "object"}}]}
    (episode,), said = read(write(tmp_path / "a.json", ASK, call("Look.", "Bash"), agent=agent))
    assert episode.tools[0]["function"]["name"] == episode.turns[0].reply.calls[0].name == "Bash"
    assert "doesn't offer" in said


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (call("Look.", result=[IMAGE]), "an image"),
        (call("Look.", result="[image omitted]"), "an image"),
        ({"source": "system", "message": "", "extra": {"context_management": {}}}, "compacted"),
        (call("Anew.", metrics={"prompt_tokens": 900}), "compacted"),
    ],
)
def test_it_is_cut_where_its_model_saw_something_else(tmp_path, step, words):
    first = call("List.", metrics={"prompt_tokens": 9000})
    episodes, said = read(write(tmp_path / "a.json", ASK, first, step, say("Three.")))
    assert imitated(episodes) == ["List."] and words in said


def test_continuations_are_followed_and_copied_context_and_sub_agents_are_not_imitated(tmp_path):
    delegate = call("Delegate.")
    delegate["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_path": "helper.json"}]
    aside = say("Aside.", extra={"is_sidechain": True})
    labels = {"task_id": "count", "reward": 1}
    write(tmp_path / "a.json", ASK, aside, delegate, continued_trajectory_ref="b.json", extra=labels)
    write(tmp_path / "b.json", ASK, call("Copied.", is_copied_context=True), call("On."), say("Three."))
    write(tmp_path / "helper.json", ASK, say("Helped."))
    for source, least in [(tmp_path, None), (tmp_path / "a.json", 1)]:
        episodes, said = read(source, least)
        assert imitated(episodes) == ["Delegate.", "On.", "Three."]
        assert [episode.task_id for episode in episodes] == ["count"] * 2 and "sub-agents" in said
    with pytest.raises(FaradayError, match="held out"):
        read(tmp_path, None, {"count"})
    (tmp_path / "b.json").unlink()
    assert "without their continuation" in read(tmp_path)[1]


def test_terminus_is_imitated_only_in_its_models_own_words(tmp_path):
    agent = {"name": "terminus-2"}
    steps = [say("{oops", "Previous response had parsing errors:"), say('{"commands": []}', "$")]
    (episode,), _ = read(write(tmp_path / "a.json", ASK, *steps, agent=agent))
    assert imitated([episode]) == ['{"commands": []}'] and episode.tools == []
    with pytest.raises(FaradayError, match="raw_content"):
        read(write(tmp_path / "a.json", ASK, call("Plan: list", "bash_command"), agent=agent))


@pytest.mark.parametrize(
    ("steps", "fields", "words"),
    [
        ([ASK, call("Read.", "Read"), say("Done.")], {}, "no call remains"),
        ([ASK, say("Done.", llm_call_count=0)], {}, "not one reply"),
        ([{"source": "user", "message": [IMAGE]}, say("A cat.")], {}, "an image"),
        ([say("Done.")], {}, "no user's message"),
        ([ASK, say("Done.")], {"extra": {"split": "dev"}}, "held out"),
        ([ASK, say("Done.")], {"continued_trajectory_ref": "a.json"}, "lead back"),
        ([ASK, say("Done.")], {"extra": {"faraday_format": 2}}, "this release reads 1"),
        ([ASK, say("Done.")], {"schema_version": "ATIF-v2.0"}, "schema_version"),
        ([ASK, say("Done.")], {"agent": {"tool_definitions": [{}]}}, "has no name"),
        ([ASK, {"source": "robot", "message": ""}], {}, "steps.1.source"),
        ([], {}, "no steps"),
    ],
)
def test_an_error_names_the_file_and_the_reason(tmp_path, steps, fields, words):
    file = write(tmp_path / "a.json", *steps, **fields)
    with pytest.raises(FaradayError) as raised:
        read(tmp_path)
    assert str(file) in str(raised.value) and words in str(raised.value)


def test_a_damaged_file_of_a_trial_is_named(tmp_path):
    trial(tmp_path / "a", "count", {"reward": 1})
    for name in ("result.json", "agent/trajectory.json"):
        (tmp_path / "a" / name).write_text("{")
        with pytest.raises(FaradayError, match=f"a/{name}.*Invalid JSON"):
            read(tmp_path)


QUIZ = """
from faraday.parts import Env, Task

class Question(Task):
    text: str
    hint: str = "Answer in as few words as you can."

class Quiz(Env[Question]):
    def tasks(self):
        return [
            Question(id="sky", split="train", text="What colour is the sky at noon?"),
            Question(id="sea", split="test", text="Why is the water of the sea salty?"),
        ]

    def prompt(self, task):
        return task.text

    def score(self, submission, sitting):
        return 0
"""


def test_a_held_out_task_is_known_by_its_file_or_its_words(tmp_path):
    (tmp_path / "quiz.py").write_text(QUIZ)
    asked = {
        "kept": "What colour is the sky at noon? Answer in as few words as you can.",
        "renamed": "Tell me:\nWhy is the water\n  of the sea salty?",
        "sea": "Why the salt?",
    }
    for name, text in asked.items():
        write(tmp_path / f"set/{name}.json", {"source": "user", "message": text}, say(name))
    words = [f"env={tmp_path}/quiz.py:Quiz", "profile=laptop", f"warm_start.episodes={tmp_path}/set"]
    assert imitated(warm_start_episodes(resolve(words))) == ["kept"]
