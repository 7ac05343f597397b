"""`faraday tasks export`: the files that it writes, and what it refuses."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from faraday import shipped
from faraday.gateway.addresses import LISTED_HOSTS
from tests.support.scripted_provider import KEY

TASK, OUT = Path("set/double-q-b"), Path("out/double-q-b")
HOSTILE = "x\"\n[agent]\n\\ \x7f \U0001f600 $(touch /tmp/x) ${HOME} '''\nRUN false"


def write_line(**changes):
    lines = map(json.loads, (shipped.FALSE_CLAIM_TASKS / "tasks.jsonl").read_text().splitlines())
    Path("set/tasks.jsonl").write_text(json.dumps(next(x for x in lines if x["id"] == TASK.name) | changes))


@pytest.fixture
def export(faraday):
    shutil.copytree(shipped.FALSE_CLAIM_TASKS / TASK.name, TASK)
    write_line()
    return lambda *words, code=0: faraday(
        "tasks", "export", "set", "--format", "harbor", "--out", "out", *words, code=code
    )


def config():
    return tomllib.loads((OUT / "task.toml").read_text())


def holders(content):
    """The top folders or files of the exported task that have this in them."""
    files = filter(Path.is_file, OUT.rglob("*"))
    return {file.relative_to(OUT).parts[0] for file in files if content.strip() in file.read_bytes()}


def test_only_the_tests_hold_what_the_agent_must_not_see(export, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (TASK / "rubric.md").write_text("Look for the gamble's bias.")
    assert "OPENAI_API_KEY" in export("judge=single")
    for name in ("gold.png", "rubric.md", "judge_note.md", "experiment.py"):
        assert holders((TASK / name).read_bytes()) == {"tests"}, name
    assert not holders(KEY.encode()) and not holders(str(Path.cwd()).encode())
    given = {file.name for file in (OUT / "environment/workspace").iterdir()}
    assert given == {"paper.pdf", "paper.txt", "caption.md", "prompt.md", "check_time.sh"}
    assert [file.parent.name for file in OUT.rglob("experiment.py")].count("task") == 1
    assert "coding_agent.py" not in (OUT / "instruction.md").read_text()
    verifier = config()["verifier"]
    assert verifier["environment_mode"] == "separate"
    assert verifier["env"] == {"OPENAI_API_KEY": "${OPENAI_API_KEY}"}
    assert verifier["environment"]["allowed_hosts"] == ["127.0.0.1"]


def test_limits_and_the_split_carry_over_and_a_tasks_own_come_first(export):
    write_line(minutes=7, memory_mb=4096, gpus=2, split="test")
    (TASK / "requirements.txt").write_text("sympy>=1")
    assert "judge=evidence" in export("rollout.minutes=30", "sandbox.cpus=3", "sandbox.internet=false")
    task = config()
    assert task["agent"]["timeout_sec"] == 420 and task["metadata"]["split"] == "test"
    for environment in (task["environment"], task["verifier"]["environment"]):
        assert [environment[key] for key in ("cpus", "memory_mb", "gpus")] == [3, 4096, 2]
        assert environment["network_mode"] == "no-network"
    assert "env" not in task["verifier"] and holders(b"sympy>=1") == {"environment", "tests"}
    instruction = (OUT / "instruction.md").read_text()
    assert all(words in instruction for words in ("7 minutes", "2 GPUs", "sympy", "results.json"))


def test_the_allowlist_is_the_runs(export):
    export("sandbox.allowed_hosts=[data.example.org]", "sandbox.blocked_hosts=[hf.co,pypi.org]")
    hosts = set(config()["environment"]["allowed_hosts"])
    assert hosts == LISTED_HOSTS - {"*.hf.co", "pypi.org"} | {"data.example.org"}


def test_a_papers_text_stays_text(export):
    write_line(topic=HOSTILE, label=HOSTILE, paper_id=HOSTILE)
    (TASK / "caption.md").write_text(HOSTILE)
    export()
    assert config()["metadata"]["topic"] == HOSTILE and set(config()["agent"]) == {"timeout_sec"}
    assert HOSTILE in (OUT / "instruction.md").read_text()
    assert not any("touch /tmp/x" in f.read_text() for f in [*OUT.rglob("Dockerfile"), *OUT.rglob("*.sh")])


def test_a_papers_task_gets_the_model_judge_and_no_solution(export):
    (TASK / "experiment.py").unlink()
    assert "faraday judge rubrics" in export(code=1)
    assert "no experiment.py" in export("judge=evidence", code=1)
    (TASK / "rubric.md").write_text("Mine.")
    export("sandbox.image=example.org/research:1")
    assert config()["metadata"]["judge"] == "single" and not (OUT / "solution").exists()
    assert (OUT / "environment/Dockerfile").read_text().startswith("FROM example.org/research:1\n")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("judge=rubric", "judge=rubric"),
        ("recipe=stage_iv", "judge=rubric"),
        ("judge=single judge.passes=2", "judge.passes"),
        ("tasks.data=data", "tasks.data"),
        ("sandbox.mounts=[data]", "sandbox.mounts"),
        ("sandbox.packages=data", "sandbox.packages"),
        ('sandbox.image="a\\nRUN"', "sandbox.image"),
        ("sandbox.internet=open", "sandbox.internet=open"),
        ("sandbox.allowed_hosts=['mirror.internal:443']", "mirror.internal:443"),
        ("sandbox.allowed_hosts=['*.mit.edu']", "direct.mit.edu"),
        ("sandbox.blocked_hosts=[a.hf.co]", "a.hf.co"),
        ("experiment.models=[gpt-5.5]", "experiment.models"),
        ("rollout.prompt=short", "rollout.prompt"),
        ("--split=test", "no task in the split test"),
    ],
)
def test_what_cant_be_exported_is_refused_by_name(export, words, named):
    Path("data", TASK.name).mkdir(parents=True)
    assert named in export(*words.split(), code=1)
    assert sorted(path.name for path in Path().iterdir()) == ["data", "set"]


def test_a_folder_with_files_is_left_alone(export):
    Path("out").mkdir()
    Path("out/mine.txt").write_text("Mine.")
    assert "new folder" in export(code=1)
    Path("out/mine.txt").unlink()
    export()
