"""Reading Harbor's tasks: what is refused, the splits, and what names a task."""

import shutil

import pytest

from faraday.config.resolve import resolve, to_yaml
from faraday.envs.base import load_env
from faraday.errors import FaradayError
from faraday.gateway.addresses import Destination, Rules
from faraday.session.preflight import sandbox_problems
from faraday.session.results import protocol
from faraday.store.task import content_hash
from tests.support.harbor_tasks import OFFLINE, SEPARATE, harbor_settings, write_task

ALLOWLIST = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{}"]\n'


def read(folder, *words):
    return load_env(harbor_settings(folder, *words)).checked_tasks


def refusal(folder, *words):
    with pytest.raises(FaradayError) as raised:
        read(folder, *words)
    return str(raised.value)


def test_a_task_brings_its_limits_and_loses_its_canary(tmp_path):
    text = 'version = "1.0"\n[agent]\ntimeout_sec = 120\n[environment]\nallow_internet = false\ncpus = 0.5\n'
    text += 'memory = "2G"\nstorage_mb = 100\nenv = {MODE = "${HOME:-plain}"}\n'
    (task,) = read(write_task(tmp_path / "one", {"task.toml": text}))
    asked = task.sandbox_resources()
    assert task.instruction == "Write 42 to answer.txt.\n"
    assert (asked.minutes, asked.cpus, asked.memory_mb, asked.disk_mb, asked.hosts) == (2, 1, 2048, 100, ())
    assert asked.image.env == (("MODE", "plain"),)
    assert read(tmp_path, "env.max_minutes=1")[0].sandbox_resources().minutes == 1


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"environment/docker-compose.yaml": "services: {}"}, "several services"),
        ({"task.toml": OFFLINE + '[[steps]]\nname = "a"'}, "several steps"),
        ({"task.toml": OFFLINE + 'mcp_servers = [{name = "a"}]'}, "MCP servers"),
        ({"task.toml": OFFLINE + 'os = "Windows"'}, "Windows"),
        ({"task.toml": OFFLINE + 'tpu = {type = "v4"}'}, "a TPU"),
        ({"task.toml": OFFLINE + '[verifier]\nnetwork_mode = "public"'}, "another network rule"),
        ({"task.toml": OFFLINE + "memory_bm = 1"}, "environment.memory_bm (did you mean memory_mb?)"),
        ({"task.toml": OFFLINE + '[verifier.env]\nKEY = "${MY_KEY}"'}, "the host's variable MY_KEY"),
        ({"task.toml": 'artifacts = ["/tests/a"]\n' + OFFLINE}, "an artifact in /tests"),
        ({"task.toml": 'artifacts = ["/app/../a"]\n' + OFFLINE}, "without .."),
        ({"task.toml": 'schema_version = "2.0"\n' + OFFLINE}, "schema_version"),
        ({"task.toml": "["}, "not TOML"),
        ({"task.toml": None}, "can't be read"),
        ({"task.toml": ""}, "sandbox.internet=open"),
        ({"tests/test.sh": None}, "has no tests/test.sh"),
        ({"environment/Dockerfile": None}, "no docker_image"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(tmp_path, files, words):
    message = refusal(write_task(tmp_path / "odd", files))
    assert "odd: " in message and words in message


def test_all_faults_come_at_once_and_can_be_skipped(tmp_path):
    write_task(tmp_path / "fine")
    write_task(tmp_path / "two", {"task.toml": OFFLINE + 'os = "windows"', "tests/test.sh": None})
    linked = write_task(tmp_path / "linked", {"environment/Dockerfile": None})
    (linked / "environment").symlink_to("tests")
    message = refusal(tmp_path)
    assert all(words in message for words in ("Windows", "test.sh", "environment is a link", "env.skip_"))
    env = load_env(harbor_settings(tmp_path, "env.skip_unsupported=true"))
    assert [task.id for task in env.checked_tasks] == ["fine"]
    assert "linked, two" in env.notes(env.checked_tasks)[0]


def test_a_task_never_widens_the_runs_network(tmp_path):
    write_task(tmp_path / "one", {"task.toml": ALLOWLIST.format("data.example.org")})
    assert "sandbox.internet=true" in refusal(tmp_path)
    assert "sandbox.allowed_hosts" in refusal(tmp_path, "sandbox.internet=true")
    assert "blocks it" in refusal(tmp_path, "sandbox.internet=open", "sandbox.blocked_hosts=[example.org]")
    assert read(tmp_path, "sandbox.internet=true", "sandbox.allowed_hosts=[data.example.org]")
    assert read(tmp_path, "env.narrow_network=true")
    rules = Rules.of(only=["pypi.org", "data.example.org"])
    hosts = "pypi.org", "github.com", "data.example.org"
    assert [rules.refusal(Destination(host, 443)) is None for host in hosts] == [True, False, False]


def test_splits_are_stable_and_the_users(tmp_path):
    def splits(folder, *words):
        return {task.id: task.split for task in read(tmp_path / folder, *words)}

    for number in range(30):
        write_task(tmp_path / "all" / f"t{number}")
        write_task(tmp_path / "few" / f"t{number % 10}")
    assert splits("few").items() <= splits("all").items()
    assert set(splits("all").values()) == {"train", "test"}
    assert splits("all") != splits("all", "env.split_seed=1")
    assert set(splits("all", "env.test_share=1").values()) == {"test"}
    chosen = splits(
        "few", "env.test=[t1]", "env.validation=[t2]", "env.only=[t1,t2,t3,t4]", "env.exclude=[t4]"
    )
    assert chosen == {"t1": "test", "t2": "validation", "t3": "train"}
    assert "env.test has t99" in refusal(tmp_path / "few", "env.test=[t99]")
    write_task(tmp_path / "own", {"task.toml": OFFLINE + '[metadata]\nsplit = "validation"'})
    assert splits("own") == {"own": "validation"}
    for name, split in {"a": " Test", "b": "dev", "c": "train"}.items():
        write_task(tmp_path / "marked" / name, {"task.toml": OFFLINE + f'[metadata]\nsplit = "{split}"'})
    assert splits("marked") == {"a": "test", "b": "validation", "c": "train"}
    assert splits("marked", "env.validation=[c]") == {"a": "test", "b": "train", "c": "validation"}


def test_training_is_refused_where_a_root_policy_could_replace_its_verifier(tmp_path):
    def check(name, toml, *words):
        write_task(tmp_path / name, {"task.toml": OFFLINE + toml})
        env = load_env(resolve(["env=harbor", f"tasks.path={tmp_path / name}", "env.test_share=0", *words]))
        env.check_splits(env.tasks())

    with pytest.raises(FaradayError, match="such as shared, the verifier shares"):
        check("shared", "")
    check("trusted", "", "env.trust_shared_verifiers=true")
    check("separate", '[verifier]\nenvironment_mode = "separate"')
    check("unprivileged", '[agent]\nuser = "nobody"')


def test_tasks_and_images_are_named_by_content_and_not_by_place(tmp_path):
    write_task(tmp_path / "a" / "one")
    for copy in "bc":
        shutil.copytree(tmp_path / "a", tmp_path / copy)
    (tmp_path / "c/one/tests/more.txt").write_text("new")
    first, moved, edited = (read(tmp_path / name) for name in "abc")
    assert content_hash(first) == content_hash(moved) != content_hash(edited)
    assert first[0].images()[0].name == edited[0].images()[0].name
    assert protocol(harbor_settings(tmp_path / "a")) == protocol(harbor_settings(tmp_path / "b"))


def test_its_settings_are_stored_and_checked(tmp_path):
    settings = harbor_settings(write_task(tmp_path / "one"), "env.reward=speed")
    (tmp_path / "config.yaml").write_text(to_yaml(settings))
    assert resolve([f"recipe={tmp_path}/config.yaml"]).env == settings.env
    assert settings.sandbox.name == "docker" and settings.run.folder.name.startswith("harbor-grpo-")
    for words, message in [("env.tests=[a]", "takes env.only"), ("env.reward_range=[1,0]", "LOW,HIGH")]:
        with pytest.raises(FaradayError, match=message):
            harbor_settings(tmp_path, words)
    with pytest.raises(FaradayError, match=r"tasks\.path must be set"):
        resolve(["env=harbor"])


@pytest.mark.parametrize("name", ["bubblewrap", "containerd", "apptainer"])
def test_other_runtimes_are_refused(tmp_path, name):
    (problem,) = sandbox_problems(harbor_settings(write_task(tmp_path / "one"), f"sandbox={name}"))
    assert f"sandbox={name} can't" in problem and "sandbox=docker" in problem


def test_it_knows_every_key_of_harbors_own_schema(tmp_path):
    theirs = pytest.importorskip("harbor.models.task.config")
    text = theirs.TaskConfig.model_validate_toml(SEPARATE).model_dump_toml()
    assert read(write_task(tmp_path / "one", {"task.toml": text}))
