import json

import datasets
import pytest

from faraday import cli
from faraday.cli import run_command
from faraday.errors import FaradayError
from faraday.session.lineage import model_training_data, warm_start_training_data
from faraday.session.sft_data import recorded_episodes
from faraday.store.episode import Ending, MalformedCall, Message, Reply, ToolCall, Turn
from tests.support.invented_run import REPLICATION_WORDS, TURNS, InventedEnvRun, InventedRun

ADD = {"type": "function", "function": {"name": "add"}}
CALLS = [
    ToolCall(name="read_file", arguments={"path": "größe\u2028.py", "limit": 3}),
    MalformedCall(text="{oops", error="It isn't JSON."),
]
ODD = Turn(
    reply=Reply(reasoning="Hm.", content="2026-01-01", calls=CALLS, tokens=TURNS[0].reply.tokens),
    results=[Message(role="tool", content=""), Message(role="tool", content="Try again.")],
    invalid_calls=1,
    notice="You were interrupted.",
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = InventedRun(tmp_path / "run")
    for number, score in enumerate([0.2, 0.4, 0.9]):
        run.rollout(1, "ucb-bandit", number, [score], turns=[TURNS[0], ODD, *TURNS[2:]] if number else TURNS)
    run.rollout(1, "ucb-bandit", 3, [])
    run.rollout(1, "verlet-energy", 0, [1], split="test")
    return run


@pytest.fixture
def exported(run, tmp_path):
    run.trained = run.finish()
    run_command(["export", "run", "--out", "set", "--split", "train", "--split", "test"])
    return tmp_path / "set"


def load(folder):
    return datasets.load_dataset(str(folder), cache_dir=str(folder.parent / "arrow"))


def untokenised(episodes):
    left_out = {"turns": {"__all__": {"reply": {"tokens"}, "seconds": True, "changed_files": True}}}
    return [episode.model_dump(exclude=left_out) for episode in episodes]


def test_datasets_loads_each_split_with_the_trainers_own_advantages(run, exported):
    loaded, trained = load(exported), run.trained[0]
    assert {split: list(rows["reward"]) for split, rows in loaded.items()} == {
        "train": pytest.approx([0.2, 0.4, 0.9]),
        "test": [1],
    }
    first = loaded["train"][0]
    credits = [message["credit"] for message in first["messages"] if message["role"] == "assistant"]
    assert [first["advantage"] * credit for credit in credits] == [
        trained.advantages[n] for n in (0, 10, 40, 90)
    ]
    assert loaded["test"][0]["advantage"] is None


def test_a_warm_start_gets_the_episodes_that_the_run_would_give(run, exported):
    judged = untokenised(recorded_episodes(run.path, 0))
    assert untokenised(recorded_episodes(exported, None)) == judged and len(judged) == 3
    assert untokenised(recorded_episodes(exported / "train.jsonl", 0.4)) == judged[1:]
    with pytest.raises(FaradayError, match="no finished training episode"):
        recorded_episodes(exported / "test.jsonl", None)


def test_it_takes_what_datasets_filtered_and_saved(run, exported, tmp_path):
    best = load(exported)["train"].filter(lambda row: row["reward"] > 0.3)
    best.to_json(tmp_path / "best.jsonl")
    assert untokenised(recorded_episodes(tmp_path / "best.jsonl", None)) == untokenised(
        recorded_episodes(run.path, 0.3)
    )
    best.save_to_disk(tmp_path / "arrows")
    with pytest.raises(FaradayError, match="to_json"):
        recorded_episodes(tmp_path / "arrows", None)


def test_a_file_as_an_editor_saves_it_gives_the_same(exported):
    file, clean = exported / "train.jsonl", recorded_episodes(exported, None)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert recorded_episodes(exported, None) == clean


@pytest.mark.parametrize(
    ("change", "words"), [({"format": 2}, "format"), ({"messages": [{"role": "assistant"}]}, "with a reply")]
)
def test_a_bad_row_is_named(exported, change, words):
    first, *_ = rows = (exported / "train.jsonl").read_bytes().splitlines()
    (exported / "train.jsonl").write_bytes(
        b"\n".join([*rows, json.dumps(json.loads(first) | change).encode()])
    )
    with pytest.raises(FaradayError, match=f"line 4.*{words}"):
        recorded_episodes(exported, None)


def test_the_set_knows_its_papers_where_the_tasks_are_others(exported, laptop, practice, tmp_path):
    elsewhere = [f"warm_start.episodes={exported}", f"tasks.path={tmp_path}/none"]
    training_data = warm_start_training_data(laptop(*elsewhere))
    assert [paper.id for paper in training_data.papers] == [practice["ucb-bandit"].paper_id]
    assert str(tmp_path) not in (exported / "README.md").read_text()


def test_a_reward_at_the_bound_is_kept_and_a_step_under_way_has_no_advantage(run, tmp_path):
    run.rollout(1, "ucb-bandit", 3, [0.7] * 3)
    run_command(["export", "run", "--min-reward", "0.7", "--out", "set"])
    assert list(load(tmp_path / "set")["train"]["advantage"]) == [None, None]
    assert len(recorded_episodes(tmp_path / "set", 0.7)) == 2


def test_what_is_left_out_is_counted_and_nothing_is_overwritten(run, capsys):
    run_command(["export", "run", "--split", "Train", "--min-reward", "0.3"])
    assert "2 train\nLeft out: 1 with no verdict, 1 under" in capsys.readouterr().out
    with pytest.raises(FaradayError, match="already exists"):
        run_command(["export", "run"])
    with pytest.raises(FaradayError, match="no judged validation rollout"):
        run_command(["export", "run", "--split", "validation", "--out", "none"])
    assert not (run.path.parent / "none").exists()


def test_held_out_rollouts_are_exported_only_on_request(run, tmp_path, capsys):
    for number in range(2):
        run.rollout(1, "ridge-regression", number, [1], split="validation")
    run_command(["export", "run", "--out", "set"])
    said = capsys.readouterr().out
    assert "2 validation" in said and "1 test" in said and "--split train --split" in said
    stored = "".join(file.read_text() for file in (tmp_path / "set").iterdir())
    assert "ucb-bandit" in stored and "verlet-energy" not in stored and "ridge-regression" not in stored

    run_command(["export", "run", "--out", "asked", "--split", "test"])
    assert "left out: 2 validation." in capsys.readouterr().out
    assert [file.name for file in (tmp_path / "asked").glob("*.jsonl")] == ["test.jsonl"]
    assert "includes held-out tasks" in (tmp_path / "asked/README.md").read_text()


@pytest.mark.parametrize("command", ["export run", "export adapter --model", "warm-start profile=laptop"])
@pytest.mark.parametrize("out", ["mine", "mine/README.md", "link"])
def test_out_never_replaces_what_is_there(run, tmp_path, capsys, command, out):
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/adapter_config.json").write_text("{}")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("My notes")
    (tmp_path / "link").symlink_to("mine")
    assert cli.main([*command.split(), "--out", out]) == 1
    assert f"{out} already exists" in capsys.readouterr().err
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["My notes"]


@pytest.mark.parametrize(
    ("tools", "files"),
    [([[], []], []), ([[ADD], [ADD]], ["tools.json"]), ([[ADD], []], ["tools_by_task.json"])],
)
def test_a_users_environment_is_exported_with_its_own_scores_and_tools(tmp_path, tools, files):
    run, out = InventedEnvRun(tmp_path / "own"), tmp_path / "set"
    run.rollout(1, "sum-5", 0, [{"correct": 1.0}], tools=tools[0], ending=Ending.TURN_LIMIT)
    run.rollout(1, "sum-6", 0, [{"correct": 0.0, "is_brief": 0.5}], tools=tools[1])
    run_command(["export", str(run.path), "--out", str(out)])
    rows = load(out)["train"]
    assert list(rows["scores"]) == [{"correct": 1, "is_brief": None}, {"correct": 0, "is_brief": 0.5}]
    assert [message["content"] for message in rows[0]["messages"]] == ["What is 5 plus one?", "Seven."]
    assert list(rows["flags"]) == [[], []] and rows[0]["ending"] == "turn_limit"
    assert [file.name for file in out.glob("tools*")] == files
    assert all(json.dumps(ADD) in json.dumps(json.loads((out / name).read_text())) for name in files)
    card = (out / "README.md").read_text()
    assert "`own_env.py:Sums`" in card and str(tmp_path) not in card and not REPLICATION_WORDS.search(card)
    assert model_training_data(out).seen(run.tasks) == ["sum-5", "sum-6"]
