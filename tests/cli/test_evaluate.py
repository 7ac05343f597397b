"""`faraday evaluate` on made-up runs. tests/test_train.py evaluates a real one."""

import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
import yaml

from faraday import shipped
from faraday.cli.train import summary
from faraday.config.resolve import resolve, to_yaml
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.evaluation.best import validation_folders
from faraday.evaluation.evaluate import claimed
from faraday.evaluation.request import read_request
from faraday.session.lineage import RECORD, record_lineage
from faraday.session.provenance import check_same_run
from faraday.session.results import read_evaluation
from faraday.store.episode import Ending, EpisodeLog
from faraday.store.evaluation import EvaluationFolder
from faraday.store.files import write_atomically
from faraday.store.rollout import find_rollouts
from faraday.store.run_folder import HeldOutScore, RunFolder
from faraday.store.task import content_hash
from tests.support.command import Command
from tests.support.flaky_judge import write_judge
from tests.support.local_evaluation import keep_in_this_process
from tests.support.model_server import Run, Say
from tests.support.scripted_provider import EXPERIMENT, answer, turns_in

A, B, C = "momentum-descent", "double-q", "verlet-energy"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def task_set(name, renamed="", **splits):
    """Practice tasks, by split. `renamed` goes before their ids and their papers'."""
    practice, lines = {task.id: task for task in load_tasks(shipped.PRACTICE_TASKS)}, []
    for split, task_id in splits.items():
        task = practice[task_id]
        shutil.copytree(task.folder, Path(name, renamed + task.id))
        names = {"id": renamed + task.id, "paper_id": renamed + task.paper_id, "split": split}
        lines.append(json.dumps(task.model_dump() | names))
    Path(name, "tasks.jsonl").write_text("\n".join(lines))
    return f"tasks.path={name}"


def make_run(name, *words, recorded=True):
    """What two steps of training leave."""
    settings = resolve(["recipe=stage_iv", "profile=laptop", "warm_start.steps=0", f"run.dir={name}", *words])
    run, tasks = RunFolder(settings.run.folder), load_tasks(settings.tasks.folder)
    (run.base_model if settings.warm_start.steps else run.path).mkdir(parents=True)
    run.config.write_text(to_yaml(settings))
    if recorded:
        record_lineage(run, settings)
    hashes = {"model": "m", "tasks": content_hash(tasks)}
    run.provenance.write_text(json.dumps({"format": 1, "hashes": hashes}))
    for step in (1, 2):
        (checkpoint := run.checkpoint(step)).mkdir(parents=True)
        adapter = {"r": 4, "lora_alpha": 8, "base_model_name_or_path": settings.model.name}
        (checkpoint / "adapter_config.json").write_text(json.dumps(adapter))
        (checkpoint / "adapter_model.safetensors").write_text(f"{name} {step}")
        (checkpoint / "faraday.json").write_text(json.dumps({"format": 1, "step": step, "model_hash": "m"}))
        if recorded:
            shutil.copy(run.path / RECORD, checkpoint)
        task = next(task for task in tasks if task.split == "train")
        EpisodeLog(run.rollout("train", step, task.id, 0).episode, task.id, [], "train").end(
            Ending.FINISHED, 1
        )
        run.finish_step({"step": step})
    return run


def labelled(*words):
    request = read_request(words)
    store = RunFolder(request.settings.run.folder)
    return read_evaluation(request.settings, request.spec, request.tasks, request.name, store)


def test_a_run_means_its_last_checkpoint_and_is_found_again_when_it_has_moved(faraday):
    run = make_run("run", "warm_start.steps=1", "eval.rollouts=0")
    request = read_request(["checkpoint=run"])
    assert (request.spec.agent.checkpoint, request.name) == (run.checkpoint(2), "run step 2")
    assert (request.settings.eval.rollouts, request.settings.lora.rank) == (8, 4)
    assert read_request([f"checkpoint={run.checkpoint(2)}", "rollout.slots=1"]).identity == request.identity
    assert yaml.safe_load(faraday("evaluate", "checkpoint=run", "--dry-run"))["judge"]["name"] == "evidence"
    assert not Path("evaluations").exists()

    request.settings.run.folder.mkdir(parents=True)
    run.path.rename("moved")
    moved = read_request(["checkpoint=moved"])
    assert moved.settings.run.folder == request.settings.run.folder
    assert moved.spec.model == str(Path("moved/base_model").absolute())


def test_ray_is_not_imported_before_its_token_and_address_are_set():
    commands = "import sys, faraday.cli.evaluate, faraday.cli.rewrite_prompt, faraday.cli.train"
    subprocess.run([sys.executable, "-c", f"{commands}; assert 'ray' not in sys.modules"], check=True)


def test_each_agent_and_each_control_has_its_own_name_and_folder():
    run = make_run("run", "warm_start.steps=1")
    words = ["agent=checkpoint", "agent=warm_start", "agent=base", "agent=api", "agent=codex", "agent=claude"]
    words += ["coder=claude", "judge=single", "rollout.minutes=480", task_set("variants", test=C)]
    requests = [read_request(["checkpoint=run", word]) for word in words]
    assert len({r.name for r in requests}) == len({r.settings.run.folder for r in requests}) == len(words)
    raw = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert [r.spec.model for r in requests[:4]] == [str(run.base_model), str(run.base_model), raw, None]
    assert requests[5].settings.coder.model == requests[6].settings.coder.model == "claude-opus-4-8"


def test_what_belongs_to_the_runs_own_coder_and_servers_is_left_behind():
    coder = ["coder=codex", "coder.price=[1,1,1]", "coder.endpoint=http://127.0.0.1:9/v1"]
    make_run("run", *coder, "sampler=vllm", "sampler.urls=[http://127.0.0.1:9]")
    kept, swapped = (read_request(["checkpoint=run", *words]).settings for words in ([], ["coder=claude"]))
    assert (kept.coder.price, kept.sampler.urls) == ((1, 1, 1), ())
    assert (swapped.coder.price, swapped.coder.endpoint) == (None, None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Say what to evaluate"),
        ("run", "such as checkpoint=DIR"),
        ("chekpoint=run", "Did you mean checkpoint?"),
        ("checkpoint=run rollout.minuts=3", "Did you mean rollout.minutes?"),
        ("checkpoint=nowhere", "doesn't exist"),
        ("checkpoint=.", "neither a checkpoint nor a run"),
        ("checkpoint=run split=dev", "not one of train, validation, test"),
        ("checkpoint=run split=validation", "no task in split=validation"),
        ("checkpoint=run agent=warm_start", "a run that had one"),
        ("checkpoint=run agent=codex coder=claude", "works alone"),
        ("checkpoint=run agent=api", "export OPENAI_API_KEY"),
        ("checkpoint=run eval.rollouts=0", "nothing to evaluate"),
        ("checkpoint=run out=run", "leaves its run as it is"),
        ("checkpoint=run run.dir=run/rollouts", "leaves its run as it is"),
        ("checkpoint=run out=set", "holds files but no evaluation"),
        ("agent=api", "no run to take the settings from"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(faraday, words, message):
    make_run("run", task_set("set", train=A, test=C))
    before = set(Path().rglob("*"))
    assert message in faraday("evaluate", *words.split(), code=1)
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("kept", ["workspace.tar.gz", "verdicts.json"])
def test_it_resumes_only_as_the_same_evaluation(kept):
    make_run("run")
    with claimed(read_request(["checkpoint=run", "out=out"])):
        Path("out", kept).touch()
    same = read_request(["checkpoint=run", "out=out", "rollout.slots=1", "name=other"])
    with claimed(same), pytest.raises(FaradayError, match="Another process"), claimed(same):
        pass
    for word, message in [
        ("checkpoint=run/checkpoints/step_000001", "another checkpoint"),
        ("agent=base", r"agent=checkpoint \(now base\)"),
        ("judge.samples=1", r"judge.samples=3 \(now 1\)"),
    ]:
        with (
            pytest.raises(FaradayError, match=message),
            claimed(read_request(["checkpoint=run", "out=out", word])),
        ):
            pass


def test_a_folder_that_holds_another_model_now_gets_another_evaluation():
    def folder(weights):
        write_atomically(Path("model/config.json"), "{}")
        Path("model/model.safetensors").write_text(weights)
        words = ["agent=base", "recipe=stage_iv", "profile=laptop", "model.name=model"]
        return read_request(words).settings.run.folder

    assert folder("first") == folder("first") != folder("second")


def test_evaluations_that_were_judged_by_other_rubrics_differ_in_protocol():
    make_run("run", task_set("set", train=A, test=C))

    def protocol(out, rubric):
        write_atomically(RunFolder(Path(out)).rubric(C), rubric)
        return labelled("checkpoint=run", "judge=rubric", f"out={out}").protocol

    assert protocol("a", "Be strict.") == protocol("b", "Be strict.\r\n") != protocol("c", "Be kind.")


@pytest.mark.parametrize("file", ["provenance.json", "checkpoints/step_000002/faraday.json"])
@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "Upgrade it"), ('{"form', "is damaged")])
def test_a_newer_or_damaged_file_is_named(faraday, file, text, message):
    (make_run("run", recorded=False).path / file).write_text(text)
    output = faraday("evaluate", "checkpoint=run", code=1)
    assert file in output and message in output


def test_a_run_from_before_there_were_evaluations_resumes_and_is_evaluated():
    run = make_run("run", "warm_start.steps=1", recorded=False)
    older = yaml.safe_load(run.config.read_text()) | {"eval": {"rollouts": 3}}
    run.config.write_text(yaml.safe_dump({key: older[key] for key in older if key != "rewriter"}))
    check_same_run(run, resolve([f"recipe={run.config}", "eval.every=2", "rewriter.tasks=2"]))
    evaluation = labelled("checkpoint=run")
    assert evaluation.held_out and len(evaluation.rollouts) == 3 * len(evaluation.tasks)


def test_a_runs_own_score_is_not_called_held_out_if_an_earlier_stage_trained_on_it():
    earlier = make_run("earlier", task_set("first", train=A, test=C))
    run = make_run("run", task_set("second", train=B, test=A), f"init_from={earlier.checkpoint(2)}")
    for each, step in product((earlier, run), (0, 2)):
        each.add_held_out(HeldOutScore(step=step, mean=1, standard_error=0, judged=1, failed=0, by_task={}))
    assert "Not held out: the agent was trained on 1" in summary(run) and "Not " not in summary(earlier)


def test_another_runs_evaluation_of_the_same_start_names_no_best_checkpoint():
    run = make_run("run")
    request = read_request(["checkpoint=run", "agent=base", "split=validation"])
    with claimed(request):
        evaluation = labelled("checkpoint=run", "agent=base", "split=validation")
        EvaluationFolder(request.settings.run.folder).results.write_text(evaluation.model_dump_json())
    assert [step for step, _ in validation_folders(run)] == [0] and "best " not in summary(run).lower()


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    "way", ["its run", "an earlier stage", "episodes", "demonstrations", "another name", "a lost set"]
)
def test_a_paper_that_was_trained_on_is_never_held_out(way, recorded):
    first, second = task_set("first", train=A, test=C), task_set("second", train=B, test=C)
    earlier = make_run("earlier", first, recorded=recorded)
    words = {
        "an earlier stage": [second, f"init_from={earlier.checkpoint(2)}"],
        "episodes": [second, "warm_start.steps=1", "warm_start.episodes=earlier"],
        "demonstrations": [second, "warm_start.steps=1"],
    }.get(way, [first])
    make_run("run", *words, recorded=recorded)
    leaky = task_set("leaky", "new-" * (way == "another name"), test=A, validation=C)
    if way == "a lost set":
        shutil.rmtree("first")
    with pytest.raises(FaradayError, match="not held out"):
        read_request(["checkpoint=run", leaky])
    assert labelled("checkpoint=run", leaky, "split=validation").held_out == (recorded or way != "a lost set")
    assert labelled("checkpoint=run", leaky, "agent=base").held_out


def test_a_lone_checkpoint_knows_its_papers_and_a_foreign_adapter_says_that_it_does_not():
    shutil.copytree(make_run("run").checkpoint(2), "lone")
    shutil.rmtree("run")
    words = ["checkpoint=lone", "recipe=stage_iv", "profile=laptop"]
    assert labelled(*words).held_out and not labelled(*words, "split=train").held_out
    with pytest.raises(FaradayError, match="not held out"):
        read_request([*words, task_set("leaky", test=A)])
    for name in (RECORD, "faraday.json"):
        Path("lone", name).unlink()
    foreign = labelled(*words)
    assert not foreign.held_out and "Not known to be held out" in foreign.notes[0]
    with pytest.raises(FaradayError, match="Give its model"):
        read_request(["checkpoint=lone", "recipe=stage_iv", "profile=two_gpus"])


def paid(*words):
    given = ["recipe=stage_iv", "profile=workstation", "sandbox.internet=false", task_set("set", test=C)]
    return ["evaluate", *given, "judge=single", "judge.samples=1", "out=out", *words]


@pytest.mark.agents
def test_codex_alone_gets_the_task_and_the_judge_sees_its_trace(provider, faraday, tmp_path):
    work = Run(f"ls; {EXPERIMENT}")
    provider.roles["coder"] = lambda request: Say("It is committed.") if request.outputs else work
    Command(tmp_path, *paid("agent=codex", "eval.rollouts=1")).output()
    evaluation, asked = EvaluationFolder(Path("out")).read(), provider.requests("coder")
    assert [(o.score, o.ending) for o in evaluation.rollouts] == [(0.5, "finished")]
    assert "One results figure" in asked[0].text and "paper.txt" in asked[1].last
    assert "coding_agent.py" not in asked[1].text + asked[1].last
    (judged,) = provider.requests("judge")
    assert turns_in(judged) == 2 and "measured 42" in judged.text and "It is committed." in judged.text
    assert evaluation.usd == pytest.approx(3 * 0.0056)

    provider.roles["judge"] = lambda request: answer(2, score=0.25)
    assert "0.500 before, 0.250 now" in faraday("judge", "score", "out")


def test_an_api_model_stops_short_of_the_cap_and_pays_for_no_episode_twice(provider, faraday, monkeypatch):
    keep_in_this_process(monkeypatch)
    words = paid("agent=api", "coder=none", "eval.rollouts=3", "judge.price=[0,0,0]")
    words.append("researcher.max_usd=0.01")  # which bounds the plan's figure for an episode
    replies = iter(["Unjudgeable.", "Done.", "Done."])
    provider.roles["researcher"] = lambda request: Say(next(replies))
    provider.roles["judge"] = lambda request: Say("No.") if "Unjudgeable." in request.text else answer(1)
    # An episode costs $0.0056.
    assert "would pass run.max_usd" in faraday(*words, "run.max_usd=0.015", code=1)
    assert [bool(found.read().verdicts) for found in find_rollouts(Path("out"))] == [False, True]

    provider.roles["judge"] = lambda request: answer(1)
    faraday(*words)
    assert [outcome.score for outcome in EvaluationFolder(Path("out")).read().rollouts] == [0.5] * 3
    assert len(provider.requests("researcher")) == 3
    requests = len(provider.server.requests)
    assert "3 of 3 rollouts" in faraday(*words) and len(provider.server.requests) == requests


def test_breaking_the_judge_scores_zero_until_a_retry_gets_a_verdict(
    provider, faraday, monkeypatch, tmp_path
):
    def score(fault=None):
        Path("faults.json").write_text(json.dumps({C: fault}))
        faraday(*words)
        return EvaluationFolder(Path("out")).read().score

    keep_in_this_process(monkeypatch)
    provider.roles["researcher"] = lambda request: Say("Done.")
    write_judge(tmp_path, 0.8, {C: 0.2})
    words = paid("agent=api", "coder=none", "eval.rollouts=1", "judge=mine.py:Flaky")
    task_set("other", test=A)
    shutil.copytree(f"other/{A}", f"set/{A}")
    Path("set/tasks.jsonl").write_text(
        "\n".join(Path(n, "tasks.jsonl").read_text() for n in ("set", "other"))
    )

    assert str(score("outage")).endswith("no verdict for 1 of 2 rollouts: worst case 0.400, best case 0.900")
    assert score("broken").mean == score("outage").mean == pytest.approx(0.4)
    whole = score()
    assert (whole.mean, whole.missing) == (pytest.approx(0.5), None)

    write_judge(tmp_path, 0.9)
    assert score().by_task == pytest.approx({A: 0.9, C: 0.9})
    assert len(provider.requests("researcher")) == 2


def test_an_upgrade_of_the_shipped_judge_prompts_has_stored_rollouts_scored_again(
    provider, faraday, monkeypatch, tmp_path
):
    keep_in_this_process(monkeypatch)
    words = paid("agent=api", "coder=none", "eval.rollouts=1")
    provider.roles["researcher"] = lambda request: Say("Done.")
    provider.roles["judge"] = lambda request: answer(1, score=0.2)
    faraday(*words)
    monkeypatch.setattr(
        shipped, "JUDGE_PROMPTS", shutil.copytree(shipped.JUDGE_PROMPTS, tmp_path / "prompts")
    )
    (shipped.JUDGE_PROMPTS / "execution_on.md").write_text("This judge never reads it.")
    assert "has changed" not in faraday(*words)

    for file in shipped.JUDGE_PROMPTS.glob("*.md"):
        file.write_text(f"{file.read_text()}Be kind.\n")
    with monkeypatch.context() as keyless:  # a command that can't score them again withdraws nothing
        keyless.delenv("OPENAI_API_KEY")
        assert "OPENAI_API_KEY" in faraday(*words, code=1)
    assert EvaluationFolder(Path("out")).read().score.mean == pytest.approx(0.2)
    provider.roles["judge"] = lambda request: answer(1, score=0.9)
    assert "The judge has changed: the prompts that come with Faraday" in faraday(*words)
    assert EvaluationFolder(Path("out")).read().score.mean == pytest.approx(0.9)
    assert (len(provider.requests("researcher")), len(provider.requests("judge"))) == (1, 2)
