"""Harbor tasks under the real Docker and Podman, through the rollout worker's own code."""

import asyncio
import json
import tarfile
from contextlib import nullcontext
from itertools import count

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from faraday.cli import main
from faraday.cluster.node import RolloutRequest
from faraday.cluster.worker import RolloutWorker
from faraday.envs.base import load_env
from faraday.store.episode import Ending, Reply
from faraday.store.evaluation import EvaluationFolder
from faraday.store.rollout import RolloutFolder
from tests.sandbox.engines import private_engines
from tests.support.chat_models import save_chat_model
from tests.support.command import Command
from tests.support.harbor_tasks import BASE, FILES, OFFLINE, SEPARATE, harbor_settings, use_engine, write_task
from tests.support.scripted_episodes import ScriptedPolicy, call

pytestmark = pytest.mark.containers
both_engines = pytest.mark.parametrize("runtime", ["docker", "podman"], indirect=True)

SOLVE = "echo 42 > answer.txt"
VERIFIER_IMAGE = {"task.toml": SEPARATE, "tests/Dockerfile": f"FROM {BASE}\nCOPY . /tests/\n"}


@pytest.fixture
def engines(pytestconfig):
    return private_engines(pytestconfig)


@pytest.fixture
def runtime(request, engines, monkeypatch):
    runtime = engines.runtime(getattr(request, "param", "docker"))
    use_engine(engines, runtime, monkeypatch)
    yield runtime
    assert not engines.containers(runtime)


@pytest.fixture
def play(runtime, tmp_path, monkeypatch):
    """Plays and scores one rollout. Each try of the episode gets the same turns."""
    numbers = count()

    async def play(*turns, files=None, words=()):
        home = tmp_path / str(next(numbers))
        words = f"sandbox={runtime.name}", f"run.dir={home}/run", *words
        settings = harbor_settings(write_task(home / "task", files), *words)
        monkeypatch.setattr(RolloutWorker, "_policy", lambda *_: nullcontext(ScriptedPolicy(turns)))
        worker, play.folder = RolloutWorker(settings, None, None), RolloutFolder(home / "run" / "rollout")
        try:
            await worker.start()
            return await worker.roll_out(
                RolloutRequest(load_env(settings).checked_tasks[0], play.folder, ""), None
            )
        finally:
            await worker.close()

    return play


def heard(rollout):
    return [result.content for turn in rollout.episode.turns for result in turn.results]


def score(rollout):
    assert rollout.verdicts, rollout.failure
    return rollout.verdicts[0].score


@both_engines
async def test_the_policy_administers_its_own_image_and_nothing_more(play, monkeypatch):
    monkeypatch.setenv("HOSTS_OWN", "private")
    rollout = await play(
        "echo $UID $PWD $HOME $GREETING ${HOSTS_OWN:-unset}; type python3 git; ls /tests /solution",
        "touch /usr/bin/new && echo written; touch /.faraday/new; "
        "grep CapBnd /proc/self/status; ls /sys/class/net",
        "seq 100000",
        "head -n 1 /opt/faraday/logs/output_1.txt; ls -A",
        "cd /; rm -r /app; mkdir /app",
        [call("apply_patch", patch="*** Begin Patch\n*** Add File: answer.txt\n+42\n*** End Patch")],
    )
    first, second, long, logged, *_ = heard(rollout)
    assert "0 /app /root hello unset" in first
    assert first.count("not found") == first.count("No such file") == 2
    assert (
        "written" in second and "Read-only" in second and "00000000000000fb" in second and "eth" not in second
    )
    assert "see /opt/faraday/logs/output_1.txt" in long and "No such" not in logged
    assert score(rollout) == 1


@both_engines
async def test_each_phase_has_its_own_user(play):
    files = {
        "task.toml": OFFLINE + '[verifier]\nuser = "root"\nenv = {WHO = "a b"}',
        "environment/Dockerfile": f"FROM {BASE}\nCOPY passwd /etc/passwd\nUSER ada\n",
        "environment/passwd": "root:x:0:0::/root:/bin/sh\nada:x:1234:1234::/tmp:/bin/sh\n",
        "tests/test.sh": '[ "$UID $WHO" = "0 a b" ] && cp /tmp/made /logs/verifier/reward.txt',
    }
    patch = "*** Begin Patch\n*** Add File: /etc/new\n+1\n*** End Patch"
    rollout = await play(
        "echo $UID $HOME $PWD; echo 1 > ~/made", [call("apply_patch", patch=patch)], files=files
    )
    assert "1234 /tmp /" in heard(rollout)[0] and "Permission denied" in heard(rollout)[1]
    assert score(rollout) == 1
    with tarfile.open(play.folder.workspace) as stored:
        assert "tmp/made" in stored.getnames() and not {"usr", "tests/test.sh"} & set(stored.getnames())


@pytest.mark.parametrize(
    "files", [{}, {"task.toml": SEPARATE}, VERIFIER_IMAGE], ids=["shared", "fresh", "image"]
)
async def test_the_policy_cannot_write_its_own_reward(play, files):
    write = """echo '{"reward": 1}' > /logs/verifier/reward.json"""
    plant = (
        f"mkdir /tests; touch /tests/planted; {write}; (while :; do {write}; sleep 0.01; done) &>/dev/null &"
    )
    tests = {"tests/test.sh": FILES["tests/test.sh"] + "sleep 0.2; ls /tests"}
    rollout = await play(plant, files=files | tests)
    assert score(rollout) == 0 and "planted" not in rollout.verdicts[0].reasons["score"]
    assert score(await play(SOLVE, files=files | tests)) == 1


async def test_a_separate_verifier_gets_only_the_artifacts(play):
    toml = SEPARATE.replace('"]', '", {source = "/app/out", exclude = ["*.tmp"]}, "/app/absent"]', 1)
    toml += '[[verifier.collect]]\ncommand = "touch /logs/artifacts/hooked"'
    tests = "find /app /logs/artifacts ! -type d; /app/out/run > /logs/verifier/reward.txt"
    rollout = await play(
        "mkdir out; echo 'echo 0.5' > out/run; chmod +x out/run; touch other out/a.tmp",
        "ln -s /tests/test.sh answer.txt; ln -s ../../tests out/up; ln -s run out/near",
        files=VERIFIER_IMAGE | {"task.toml": toml, "tests/test.sh": tests},
    )
    seen, _, left_out = rollout.verdicts[0].reasons["score"].partition("These artifacts")
    assert {word for word in seen.split() if "/" in word} == {
        "/app/out/run",
        "/app/out/near",
        "/logs/artifacts/hooked",
    }
    assert "/app/answer.txt" in left_out and "/app/out/up" in left_out
    assert score(rollout) == 0.5


async def test_what_the_policy_can_cause_scores_zero(play):
    slow = {"task.toml": OFFLINE + "[verifier]\ntimeout_sec = 0.5", "tests/test.sh": "sleep 60"}
    for rollout, cause in [
        (await play(SOLVE, "rm /usr/bin/bash"), "no reward file"),
        (await play(SOLVE, "rm -r /logs; touch /logs"), "no state to be verified"),
        (await play(SOLVE, files=slow), "ran out of time"),
    ]:
        assert score(rollout) == 0 and cause in rollout.verdicts[0].reasons["score"]


async def test_an_agent_that_runs_out_of_time_is_still_verified(play):
    rollout = await play(f"{SOLVE}; sleep 60", files={"task.toml": OFFLINE + "[agent]\ntimeout_sec = 3"})
    assert (rollout.episode.ending, score(rollout)) == (Ending.OUT_OF_TIME, 1)


async def test_a_verifier_that_cannot_start_gives_no_reward(play):
    toml = SEPARATE + '[verifier.environment]\nnetwork_mode = "no-network"\ndocker_image = "localhost/absent"'
    rollout = await play(SOLVE, files={"task.toml": toml})
    assert not rollout.verdicts and not rollout.broke_judge and "no image localhost/absent" in rollout.failure


async def test_a_full_disk_gives_no_reward(play, monkeypatch):
    monkeypatch.setattr("faraday.sandbox.client._FULL_DISK_BYTES", 1 << 62)
    rollout = await play(SOLVE)
    assert not rollout.verdicts and rollout.machine_failed and "is full" in rollout.failure


@pytest.mark.parametrize("during", ["episode", "verifier"])
async def test_an_episode_whose_container_is_killed_starts_again(play, engines, runtime, during):
    killers = []

    async def kill(container):
        await asyncio.sleep(2 * (during == "verifier"))
        await asyncio.to_thread(engines.run, "docker", "kill", container)

    async def kill_once():
        if not killers:
            killers.append(asyncio.create_task(kill(*engines.containers(runtime))))
        return Reply(calls=[call("shell", command="sleep 3")] * (during == "episode"))

    files = {"tests/test.sh": FILES["tests/test.sh"] + "sleep 4" * (during == "verifier")}
    rollout = await play(f"echo try >> /etc/tries; cat /etc/tries; {SOLVE}", kill_once, files=files)
    await killers[0]
    assert score(rollout) == 1 and heard(rollout)[0].count("try") == 1
    assert not any("interrupted" in said for said in heard(rollout))


async def test_a_ready_image_gets_its_files_and_an_entrypoint_its_time(play):
    ready = {
        "task.toml": f'{OFFLINE}docker_image = "{BASE}"\nworkdir = "/app"',
        "environment/Dockerfile": None,
    }
    assert score(await play(files=ready | {"environment/answer.txt": "42"})) == 1
    entrypoint = json.dumps(["sh", "-c", 'sleep 1; echo 42 > /app/answer.txt; exec "$@"', "-"])
    files = {
        "task.toml": OFFLINE
        + 'healthcheck = {command = "test -e answer.txt", interval_sec = 0.2, retries = 99}',
        "environment/Dockerfile": FILES["environment/Dockerfile"] + f"ENTRYPOINT {entrypoint}",
    }
    assert score(await play(files=files)) == 1


async def test_the_whole_root_counts_towards_the_disk_limit(play):
    fill = "for n in $(seq 600); do head -c 100000 /dev/zero > /etc/$n; sleep 0.05; done"
    rollout = await play(fill, files={"task.toml": OFFLINE + "storage_mb = 1"})
    assert "1 MB on disk" in heard(rollout)[0] or rollout.episode.ending == Ending.SANDBOX_LOST
    assert score(rollout) == 0


async def test_a_task_narrows_the_runs_network(play):
    async def hello(request):
        return web.Response(text="served")

    (app := web.Application()).router.add_get("/", hello)
    async with TestServer(app, host="127.0.0.1") as server:
        site = f"127.0.0.1:{server.port}"
        request = f"GET http://{site}/ HTTP/1.1\\r\\nHost: {site}\\r\\n\\r\\n"
        fetch = f"exec 3<>/dev/tcp/127.0.0.1/47101 && printf '{request}' >&3 && head -n 1 <&3"
        words = "sandbox.internet=true", f'sandbox.allowed_hosts=["{site}"]'
        listing = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{}"]'.format
        for toml, answer in [
            (listing("127.0.0.1"), "200"),
            (listing("pypi.org"), "403"),
            (OFFLINE, "refused"),
        ]:
            assert answer in heard(await play(fetch, files={"task.toml": toml}, words=words))[0]


def test_the_check_plays_each_solution_and_an_empty_attempt(runtime, tmp_path, capsys):
    write_task(tmp_path / "set" / "sound", VERIFIER_IMAGE)
    write_task(tmp_path / "set" / "wrong", {"solution/solve.sh": "echo 41 > answer.txt"})
    assert main(["harbor", "check", f"tasks.path={tmp_path}/set", "--out", f"{tmp_path}/trials.jsonl"]) == 1
    assert "That fails for wrong." in capsys.readouterr().err
    trials = map(json.loads, (tmp_path / "trials.jsonl").read_text().splitlines())
    assert [trial["scores"]["score"] for trial in trials] == [1, 0, 0, 0]


def test_images_that_fail_to_build_are_named_before_anything_is_played(runtime, tmp_path, capsys):
    for name in ("one", "two"):
        write_task(tmp_path / name, {"environment/Dockerfile": f"FROM {BASE}\nCOPY no-{name} /\n"})
    assert main(["harbor", "check", f"tasks.path={tmp_path}"]) == 1
    out, err = capsys.readouterr()
    assert "one: docker could not build" in err and "no-two" in err and "Playing" not in out


@pytest.mark.training
def test_it_trains_and_is_evaluated(runtime, tmp_path):
    save_chat_model(tmp_path / "tiny")
    for name in ("a", "b"):
        tests = """echo '{"reward": 0.'$RANDOM', "style": 1}' > /logs/verifier/reward.json"""
        write_task(tmp_path / "set" / name, {"instruction.md": f"Say {name}.", "tests/test.sh": tests})
    words = "env=harbor tasks.path=set env.test=[b] profile=laptop model.name=tiny run.dir=run train.steps=1"
    words += " train.tasks_per_step=1 train.group_size=3 rollout.turn_tokens=6 eval.rollouts=0"
    words += " env.trust_shared_verifiers=true"
    Command(tmp_path, "train", *words.split()).output()
    (step,) = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert (step["rollouts/judged"], step["optim/skipped"], step["reward/style"]) == (3, 0, 1)
    Command(tmp_path, "evaluate", "checkpoint=run", "eval.rollouts=1", "out=evaluation").output()
    assert EvaluationFolder(tmp_path / "evaluation").read().is_complete
