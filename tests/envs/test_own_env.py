"""A user's own environment, played by the real worker with a scripted sampler."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from faraday import shipped
from faraday.cluster.node import RolloutRequest
from faraday.cluster.worker import RolloutWorker
from faraday.config.resolve import resolve, to_yaml
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.evaluation.evaluate import claimed
from faraday.evaluation.request import read_request
from faraday.rollout.renderer import Renderer
from faraday.sampler.protocol import Completion
from faraday.session.judge_change import has_judge_changed, track_judge
from faraday.session.lineage import held_out_warnings, record_lineage
from faraday.session.preflight import check_training
from faraday.session.replay import Replay
from faraday.session.results import protocol
from faraday.session.session import Batch, Session
from faraday.store.episode import Reply, ToolCall
from faraday.store.rollout import RolloutFolder, read_workspace
from faraday.store.run_folder import RunFolder
from faraday.store.task import content_hash
from tests.support.chat_models import save_tokenizer, trl_template

HEAD = """
from faraday.parts import *

class Number(Task):
    value: int

class Base(Env):
    def tasks(self):
        return [Number(id=n, split="train" if n else "test", value=n + 7) for n in range(5)]
    def prompt(self, task):
        return f"Say {task.value}."
    def score(self, submission, sitting):
        return submission.answer == str(submission.task.value)
"""
GUESSING = """
class Guessing(Scenario):
    max_turns = 4

    def __init__(self, task):
        super().__init__(task)
        self.guesses = []

    def prompt(self):
        return [{"role": "system", "content": "Use the tool."}, Message(role="user", content="Guess.")]

    def tools(self):
        return [self.guess]

    def guess(self, number: int) -> str:
        "Try a number."
        if number < 0:
            raise ToolError("It is not negative.")
        self.guesses.append(number)
        self.done = number == self.task.value
        return "right" if self.done else "higher" if number < self.task.value else "lower"

    async def respond(self, reply):
        return None if reply.content == "I give up." else "Use the tool."

class Saved(Guessing):
    def state_dict(self):
        return self.guesses

    def load_state_dict(self, state):
        self.guesses = state

class Mine(Base):
    def __init__(self, saved: bool = True):
        self.kind = Saved if saved else Guessing

    def scenario(self, task):
        return self.kind(task)

    def score(self, submission, sitting):
        guesses = submission.episode.state or [0]
        return {"score": guesses[-1] == submission.task.value, "quick": 1 / len(guesses)}
"""


def guess(number):
    return Reply(calls=[ToolCall(name="guess", arguments={"number": number})])


class ScriptedSampler:
    """Each turn is a reply or its text. When they run out, it waits for ever."""

    def __init__(self, renderer, turns):
        self._renderer, self._turns = renderer, list(turns)
        self.prompts, self.is_waiting = [], asyncio.Event()

    async def sample(self, episode, prompt, **_):
        self.prompts.append(list(prompt))
        if not self._turns:
            self.is_waiting.set()
            await asyncio.Future()
        turn = self._turns.pop(0)
        ids = self._renderer.encode_reply(Reply(content=turn) if isinstance(turn, str) else turn)
        return Completion(ids, [-1.0] * len(ids), True, 0, 0)

    async def release(self, episode):
        pass


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, save_tokenizer(folder, trl_template("qwen2_5")), Renderer(folder)


class Project:
    def __init__(self, folder, model):
        self.file, self.folder = folder / "mine.py", RolloutFolder(folder / "run" / "rollout")
        self._model, self.tokenizer, self._renderer = model
        self._words = [f"env={self.file}:Mine", "profile=laptop", f"run.dir={folder}/run"]
        self._words += ["rollout.context_tokens=4096", "rollout.turn_tokens=512"]

    def write(self, source, *words):
        self.file.write_text(HEAD + textwrap.dedent(source))
        self.settings = resolve([*self._words, *words])
        return self

    @asynccontextmanager
    async def playing(self, *turns):
        self.sampler, worker = (
            ScriptedSampler(self._renderer, turns),
            RolloutWorker(self.settings, self._model, None),
        )
        await worker.start()
        request = RolloutRequest(load_env(self.settings).checked_tasks[0], self.folder, seed="0")
        rollout = asyncio.create_task(worker.roll_out(request, self.sampler))
        try:
            yield rollout
        finally:
            await worker.close()
            await asyncio.gather(rollout, return_exceptions=True)

    async def play(self, *turns):
        async with self.playing(*turns) as rollout:
            return await rollout

    async def interrupt(self, *turns):
        async with self.playing(*turns):
            await self.sampler.is_waiting.wait()


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path, model)


def observations(rollout):
    return [[message.content for message in turn.results] for turn in rollout.episode.turns]


@pytest.mark.parametrize(("answer", "reward"), [("7", 1), ("8", 0), ('{"name": "x", "arguments": {}}', 0)])
async def test_a_task_list_a_prompt_and_a_score_are_enough(project, answer, reward, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so there is no bubblewrap
    check_training(project.write("class Mine(Base): pass").settings)
    rollout = await project.play(answer)
    assert (rollout.reward, len(rollout.verdicts), observations(rollout)) == (reward, 1, [[]])
    prompt = project.tokenizer.decode(project.sampler.prompts[0])
    assert "Say 7." in prompt and "tools" not in prompt
    assert project.folder.read() == rollout
    assert sorted(file.name for file in project.folder.path.iterdir()) == ["episode.jsonl", "verdicts.json"]


async def test_the_example_takes_its_own_settings():
    settings = resolve([f"env={shipped.ROOT}/examples/own_env.py:Sums", "profile=laptop", "env.limit=30"])
    assert settings.run.folder.name.startswith("sums-grpo-laptop-") and not settings.warm_start.steps
    assert max(task.b for task in load_env(settings).checked_tasks) == 29
    check_training(settings)
    with pytest.raises(FaradayError, match=r"Unknown setting env.limt .* takes env.limit"):
        resolve([f"env={settings.env.name}", "env.limt=30"])


async def test_a_scenario_has_tools_turns_and_a_state_that_the_score_reads(project):
    rollout = await project.write(GUESSING).play(guess(-1), "Hm.", guess(9), guess("7"))
    assert observations(rollout) == [["Error: It is not negative."], ["Use the tool."], ["lower"], ["right"]]
    assert (rollout.episode.ending, rollout.episode.state) == ("finished", [9, 7])
    assert (rollout.reward, rollout.verdicts[0].scores) == (1, {"score": 1, "quick": 0.5})
    assert '"name": "guess", "description": "Try a number."' in project.tokenizer.decode(
        project.sampler.prompts[0]
    )
    assert [tool["function"]["name"] for tool in rollout.episode.tools] == ["guess"]


@pytest.mark.parametrize(
    ("turns", "ending", "invalid"),
    [([guess("x")] * 4, "turn_limit", 4), ([guess(1), "I give up."], "finished", 0)],
)
async def test_a_scenario_ends_its_episode(project, turns, ending, invalid):
    episode = (await project.write(GUESSING).play(*turns)).episode
    assert (episode.ending, len(episode.turns)) == (ending, len(turns))
    assert sum(turn.invalid_calls for turn in episode.turns) == invalid


async def test_an_interrupted_episode_resumes_with_its_turns_and_its_state(project):
    await project.write(GUESSING).interrupt(guess(1), guess(9))
    cut_off_at = project.sampler.prompts[-1]
    rollout = await project.play(guess(7))
    assert project.sampler.prompts == [cut_off_at]
    assert (rollout.episode.state, rollout.episode.resumed, rollout.reward) == ([1, 9, 7], 1, 1)
    assert not project.folder.state.exists()


async def test_a_scenario_that_saves_no_state_starts_again(project):
    await project.write(GUESSING, "env.saved=false").interrupt(guess(1), guess(9))
    assert observations(await project.play(guess(7))) == [["right"]]


async def test_verdicts_that_a_crash_left_empty_are_given_again_for_the_stored_episode(project):
    first = await project.write("class Mine(Base): pass").play("7")
    (project.folder.path / "verdicts.json").write_bytes(b"")
    assert await project.play() == first


async def test_a_sandbox_gets_its_inputs_and_the_score_gets_a_copy_of_it(project):
    project.write("""
        class Coding(SandboxScenario):
            def prompt(self):
                return "Double the number in data/n.txt."
            async def inputs(self):
                return {"data/n.txt": b"%d" % self.task.value}
            async def collect(self, sandbox):
                return {"notes.txt": await sandbox.read_bytes("notes.txt", limit=100)}

        class Mine(Base):
            uses_sandbox = True
            def scenario(self, task):
                return Coding(task)
            async def score(self, submission, sitting):
                async with sitting.workspace(submission) as sandbox:
                    result = await sandbox.run("sh double.sh", timeout=10)
                noted = submission.files["notes.txt"] == b"ok"
                return {"right": result.output.strip() == "14", "noted": noted}
    """)
    work = "echo 'expr 2 \\* $(cat data/n.txt)' > double.sh; printf ok > notes.txt; echo 0 > data/n.txt"
    rollout = await project.play(Reply(calls=[ToolCall(name="shell", arguments={"command": work})]), "Done.")
    assert rollout.verdicts[0].scores == {"right": 1, "noted": 1}
    stored = project.folder.read_submission(None)
    assert stored.files == {"notes.txt": b"ok"}
    assert {entry.path for entry in read_workspace(stored.workspace)} == {"double.sh", "notes.txt"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Other(Base): pass", "has no class named Mine. It has Number, Base, Other"),
        ("class Mine: pass", "has no subclass of faraday.parts.Env named Mine"),
        ("class Mine(Env): tasks = Base.tasks", r"must define prompt\(\) or scenario\(\)"),
        ("class Mine(Base):\n def score(self, answer): pass", r"must take \(self, submission, sitting\)"),
        ("class Mine(Base):\n async def prompt(self, task): pass", "must be a plain function"),
        ("class Mine(Base):\n def prompt(self, task): pass", "returned None. Return a text"),
        ("class Mine(Base):\n def prompt(self, task): return task.valu", "line 15, raised AttributeError"),
        ("class Mine(Base):\n def tasks(self): return [{'id': 1}]", "Give instances of faraday.parts.Task"),
        ("class Mine(Base):\n def tasks(self): return Base.tasks(self) * 2", "gives 2 tasks the id 0"),
        ("class Mine(Base):\n def tasks(self): return [Task(id='a b', split='test')]", "it names a folder"),
        (
            "import random\nclass Mine(Base):\n"
            " def tasks(self): return [Number(id=1, split='train', value=random.getrandbits(60))]",
            "gives other tasks each time",
        ),
        (GUESSING.replace("number: int", "number"), "`number` needs a name and a type annotation"),
        (GUESSING.replace('"Try a number."', ""), "needs a docstring"),
        (GUESSING.replace("def load_state_dict", "def load"), r"needs load_state_dict\(\)"),
        (GUESSING.replace("(Scenario)", "(SandboxScenario)"), "uses_sandbox = True"),
    ],
)
def test_a_mistake_is_reported_with_its_file_before_anything_starts(project, source, message):
    with pytest.raises(FaradayError, match=message) as refusal:
        check_training(project.write(source).settings)
    assert str(project.file) in str(refusal.value)


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("float('nan')", "returned nan for 0"),
        ("2", "returned 2 for 0: Input should be less than or equal to 1"),
        ("None", "returned None for 0"),
        ("{'mean': 1}", "reward/mean is one of Faraday's own metrics"),
        ("int(submission.answer) == 7", "line 16, raised ValueError"),
        ("open('/no/such/file')", "line 16, raised FileNotFoundError"),
        ("Verdict(judge='', scores={'a': 1}, turn_weights=[1, 1], reasons={})", "2 turn weights for an"),
    ],
)
async def test_a_faulty_score_stops_the_run_and_is_never_a_reward(project, score, message):
    project.write(f"class Mine(Base):\n def score(self, submission, sitting):\n  return {score}")
    with pytest.raises(FaradayError, match=message) as refusal:
        await project.play("seven")
    assert str(project.file) in str(refusal.value) and not project.folder.read_verdicts()


@pytest.mark.parametrize(("test_value", "warnings"), [(9, []), (1, ["on 1 of these tasks, such as copy."])])
def test_a_held_out_task_that_is_a_copy_of_a_training_task_is_noticed(project, test_value, warnings):
    settings = project.write(f"""
        class Mine(Base):
            def tasks(self):
                first = Number(id="first", split="train", value=1)
                return [first, Number(id="copy", split="test", value={test_value})]
    """).settings
    record_lineage(run := RunFolder(settings.run.folder), settings)
    assert [text.partition("was trained ")[2] for text in held_out_warnings(run, settings)] == warnings
    assert len(json.loads((run.path / "trained_on.json").read_bytes())["adapter"]["papers"]) == 1


@pytest.mark.parametrize("error", ["OSError", "TimeoutError"])
@pytest.mark.parametrize("method", ["score", "respond"])
async def test_a_librarys_os_error_is_not_taken_for_the_machines(project, method, error):
    project.write(f"""
        class Talk(SandboxScenario):
            def prompt(self):
                return "Draw."
            async def respond(self, reply):
                if "{method}" == "respond":
                    raise {error}("a bad image")

        class Mine(Base):
            uses_sandbox = True
            def scenario(self, task):
                return Talk(task)
            def score(self, submission, sitting):
                raise {error}("a bad image")
    """)
    with pytest.raises(FaradayError, match=rf"{method}\(\) in .* raised {error}: a bad image"):
        await project.play("Done.")


async def test_an_os_error_from_a_call_to_faraday_is_the_machines(project):
    project.write("""
        from pathlib import Path
        from faraday.store.files import file_digest

        class Mine(Base):
            def score(self, submission, sitting):
                file_digest(Path(__file__).with_name("gone"))
    """)
    rollout = await project.play("7")
    assert "FileNotFoundError" in rollout.failure and not rollout.broke_judge


async def test_a_bug_in_a_score_from_an_installed_package_stops_the_run(project, tmp_path, monkeypatch):
    (tmp_path / "site/packages").mkdir(parents=True)
    (tmp_path / "site/packages/graders.py").write_text("def score(self, submission, sitting): return 1 / 0")
    monkeypatch.syspath_prepend(tmp_path / "site/packages")
    project.write("import graders\nclass Mine(Base):\n score = graders.score")
    with pytest.raises(FaradayError, match=r"graders.py raised ZeroDivisionError"):
        await project.play("7")


async def test_a_turn_with_a_log_probability_that_is_not_finite_stops_the_run_unstored(project, monkeypatch):
    async def sample(self, episode, prompt, **_):
        return Completion([1, 2], [-1.0, float("nan")], False, 3, 3)

    monkeypatch.setattr(ScriptedSampler, "sample", sample)
    with pytest.raises(FaradayError, match="not finite, with the weights of step 3"):
        await project.write("class Mine(Base): pass").play()
    assert not project.folder.is_played


async def test_a_turns_calls_run_in_order_and_not_after_the_episode_is_done(project):
    slow = "async def guess(self, number: int) -> str:"
    source = GUESSING.replace(slow.removeprefix("async "), slow).replace(
        "        if number < 0:", "        await asyncio.sleep(0.05 / number)\n        if number < 0:"
    )
    calls = [call for number in (1, 7, 9) for call in guess(number).calls]
    rollout = await project.write(f"import asyncio\n{source}").play(Reply(calls=calls))
    assert observations(rollout) == [["higher", "right", "Error: The episode is over."]]
    assert (rollout.episode.state, rollout.episode.ending) == ([1, 7], "finished")


async def test_a_reply_that_hangs_respond_is_scored_when_the_time_is_up(project):
    source = GUESSING.replace(
        'return None if reply.content == "I give up."', "await asyncio.Future() if True"
    )
    project.write(f"import asyncio\n{source}", "rollout.minutes=0.02")
    rollout = await asyncio.wait_for(project.play("Hm."), 20)
    assert (rollout.episode.ending, len(rollout.episode.turns), rollout.reward) == ("out_of_time", 1, 0)


async def test_a_collect_that_needs_the_policys_file_stops_the_run(project):
    project.write("""
        class Writing(SandboxScenario):
            def prompt(self):
                return "Write answer.txt."
            async def collect(self, sandbox):
                return {"answer.txt": (await sandbox.read_file("answer.txt", offset=1, limit=1)).encode()}

        class Mine(Base):
            uses_sandbox = True
            def scenario(self, task):
                return Writing(task)
    """)
    with pytest.raises(FaradayError, match="must allow for files that the policy never wrote"):
        await project.play(*["No."] * 3)


async def test_a_turn_that_is_cut_off_after_a_resume_leaves_no_trace_in_the_state(project):
    project.write("""
        import asyncio, pathlib

        class Counting(SandboxScenario):
            def __init__(self, task):
                self.guesses = []
            def prompt(self):
                return "Guess."
            def tools(self):
                return [self.guess]
            async def guess(self, number: int):
                "Try a number."
                self.guesses.append(number)
                if not number:
                    pathlib.Path(__file__).with_name("hangs").touch()
                    await asyncio.Future()
            def state_dict(self):
                return self.guesses
            def load_state_dict(self, state):
                self.guesses = state

        class Mine(Base):
            uses_sandbox = True
            def scenario(self, task):
                return Counting(task)
    """)
    await project.interrupt(guess(1))
    async with project.playing(guess(0)), asyncio.timeout(60):
        while not project.file.with_name("hangs").exists():
            await asyncio.sleep(0.01)
    assert (await project.play(guess(7), "Done.")).episode.state == [1, 7]


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [("1 / len", "0.5 / len", True), ("Guess.", "Guess well.", False), ("Try a number.", "Try one.", False)],
)
async def test_after_an_edit_an_episode_is_kept_only_if_it_would_begin_the_same(project, old, new, is_kept):
    track_judge(project.write(GUESSING).settings)
    run = RunFolder(project.settings.run.folder)
    project.folder = run.rollout("test", 0, "0", 0)
    await project.play(guess(7))
    track_judge(project.write(GUESSING.replace(old, new)).settings)
    assert (project.folder.is_played, project.folder.read_verdicts()) == (is_kept, [])
    assert any(run.path.glob("superseded/**/episode.jsonl")) != is_kept


def test_an_edit_during_a_command_waits_for_the_next(project):
    track_judge(settings := project.write(GUESSING).settings)
    before = protocol(settings)
    project.file.write_text("half an edit")
    assert not has_judge_changed(settings) and protocol(settings) == before


async def test_an_evaluation_keeps_to_its_settings_once_it_has_an_unscored_episode(project):
    def request(saved):
        words = [f"env={project.file}:Mine", "profile=laptop", "agent=base", f"env.saved={saved}"]
        return read_request([*words, f"out={project.file.parent}/evaluation"])

    project.write(GUESSING.replace("1 / len(guesses)", "1 / 0"))
    with claimed(first := request("true")), pytest.raises(FaradayError, match="ZeroDivisionError"):
        project.folder = RunFolder(first.settings.run.folder).rollout("test", 0, "0", 0)
        await project.play(guess(7))
    with pytest.raises(FaradayError, match=r"was started with env.saved"), claimed(request("false")):
        pass


def test_a_task_with_a_set_is_the_same_in_every_process():
    script = """if True:
        from faraday.store.task import Task
        class Question(Task):
            answers: dict[str, list[frozenset[str]]]
        task = Question(id=1, split="train", answers={"any": [set("abcdefgh")]})
        print(task.fingerprint(), task.duplicate_key())
    """
    command = [sys.executable, "-c", script]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": s}) for s in "12")
    assert first == second


async def test_a_replay_needs_the_same_tasks_and_whole_rollouts(project):
    source = RunFolder(project.write("class Mine(Base): pass").settings.run.folder)
    tasks, project.folder = load_env(project.settings).checked_tasks, source.rollout("train", 1, "0", 0)
    await project.play("7")
    source.provenance.write_text(
        json.dumps({"format": 1, "hashes": {"model": "", "tasks": content_hash(tasks)}})
    )
    source.config.write_text(to_yaml(project.settings))
    words = [f"train.replay={source.path}", f"run.dir={source.path}-again"]
    (project.folder.path / "verdicts.json").write_bytes(b"")
    with pytest.raises(FaradayError, match="was never finished"):
        await Replay(project.write("class Mine(Base): pass", *words).settings, "").collect(tasks[:1], 1, 1)
    project.write("class Mine(Base):\n def tasks(self): return Base.tasks(self)[1:]", *words)
    with pytest.raises(FaradayError, match="was sampled on other tasks"):
        Replay(project.settings, "")


async def test_a_loop_collects_a_task_once_under_each_key_and_never_a_held_out_one(project):
    session = Session(project.write("class Mine(Base): pass").settings)
    session._supervisor = SimpleNamespace(run=lambda work: asyncio.sleep(0, []))
    batch = session._batch = Batch(1, [], session._rule, 0, {}, session._collect)
    held_out, first, second, *_ = session.tasks
    for task, key in [(first, "a"), (second, "a"), (first, "b")]:
        await batch.collect([task], key=key)
    with pytest.raises(FaradayError, match="takes each task once"):
        await batch.collect([first], key="a")
    with pytest.raises(FaradayError, match="takes training tasks"):
        await batch.collect([held_out], key="c")
