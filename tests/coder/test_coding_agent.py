"""`coding_agent.py` with the real binaries: what a call does, and what it prints."""

import asyncio
import re

import pytest

from faraday.coder.agents import ClaudeCode, Codex
from tests.support.model_server import Call, Run, Say

pytestmark = pytest.mark.agents


def prompts(request):
    return [entry.text for entry in request.conversation if entry.role == "user"]


async def test_the_agent_edits_runs_and_commits(open_coder, kind):
    patch = "*** Begin Patch\n*** Add File: run.py\n+print(6 * 7)\n*** End Patch\n"
    write = Call("Write", file_path="/workspace/run.py", content="print(6 * 7)\n")
    script = [
        [Say("Starting."), Call("apply_patch", input=patch) if kind is Codex else write],
        Run("python run.py && git add run.py && git commit -qm 'Add a run'"),
        Run("seq 1000; exit 3"),
        Say("It prints 42."),
    ]
    async with open_coder(kind, script, "coder.effort=low") as coder_sandbox:
        await coder_sandbox.sandbox.write_files({"json.py": b"raise SystemExit('shadowed')"})
        result = await coder_sandbox.call("Multiply")
        assert result.exit_code == 0
        lines = re.sub(r"(?m)^\[\d+s\] ", "@", result.output).splitlines()
        assert lines[:4] == [
            "@agent: Starting.",
            "@add run.py" if kind is Codex else "@write run.py",
            "@$ python run.py && git add run.py && git commit -qm 'Add a run'",
            "@> 42",
        ]
        assert re.search(r"[Ee]xit (code )?3\b", result.output.partition("exit 3\n")[2])
        assert "1000" in lines and "500" not in lines and len(result.output) < 2000
        assert lines[-2] == "@agent: It prints 42."
        assert lines[-1].startswith("@Done. 299800 output tokens left.")
        assert (await coder_sandbox.sh(f"grep -x 500 {lines[-1].split()[-1].rstrip('.')}")).exit_code == 0
        assert (await coder_sandbox.sh("git log --format=%s")).output == "Add a run\n"
        assert set((await coder_sandbox.sh("ls -A")).output.split()) == {
            ".git",
            "coding_agent.py",
            "json.py",
            "run.py",
        }
    first = coder_sandbox.requests[0]
    assert "Results must be real." in first.text
    assert first.body["reasoning" if kind is Codex else "output_config"]["effort"] == "low"


async def test_conversations_continue_until_fresh_and_names_keep_them_apart(open_coder, kind):
    async with open_coder(kind, lambda request: Say("Noted.")) as coder_sandbox:
        calls = [["apple"], ["--name", "other", "banana"], ["cherry"], ["--fresh", "damson"], ["elder"]]
        for words in calls:
            assert (await coder_sandbox.call(*words)).exit_code == 0
    heard = [
        re.findall("apple|banana|cherry|damson|elder", "".join(prompts(r))) for r in coder_sandbox.requests
    ]
    assert heard == [["apple"], ["banana"], ["apple", "cherry"], ["damson"], ["damson", "elder"]]


async def test_calls_at_once_never_share_a_conversation(open_coder, kind):
    def script(request):
        if request.outputs or "cherry" in request.last:
            return Say("Noted.")
        mine, theirs = ("a", "b") if "apple" in request.last else ("b", "a")
        return Run(f"touch {mine}; until test -e {theirs}; do sleep 0.1; done")

    async with open_coder(kind, script) as coder_sandbox:
        apple, banana = await asyncio.gather(coder_sandbox.call("apple"), coder_sandbox.call("banana"))
        assert (apple.exit_code, banana.exit_code) == (0, 0)
        assert sum("--name main-2" in result.output for result in (apple, banana)) == 1
        moved = "apple" if "--name main-2" in apple.output else "banana"
        await coder_sandbox.call("--name", "main-2", "cherry")
    assert not any("apple" in request.text and "banana" in request.text for request in coder_sandbox.requests)
    assert moved in coder_sandbox.requests[-1].text


async def test_a_prompt_stays_text(open_coder, kind):
    odd = "--fresh 'a' \"b\" $(touch made) `touch made` é😀 @secret.txt"
    long = "/cost " + "many words " * 15_000 + "end"
    async with open_coder(kind, lambda request: Say("Noted.")) as coder_sandbox:
        await coder_sandbox.sandbox.write_files({"long.txt": long.encode(), "secret.txt": b"not asked for"})
        assert (await coder_sandbox.call(odd)).exit_code == 0
        assert (await coder_sandbox.sh("python coding_agent.py - < long.txt; test ! -e made")).exit_code == 0
    assert coder_sandbox.requests[0].last.endswith(odd) and coder_sandbox.requests[1].last.endswith(long)
    assert "not asked for" not in coder_sandbox.requests[1].text


async def test_a_self_hosted_model_with_the_users_own_instructions(open_coder, kind, tmp_path):
    own = "Answer in verse: {x} \"\"\" \\n ''' 😀\x7f."
    (tmp_path / "own.md").write_text(own)
    words = ["coder.model=lab/own-7b", f"coder.prompt={tmp_path}/own.md"]
    async with open_coder(kind, [Run("echo ran"), Say("So be it.")], *words) as coder_sandbox:
        await coder_sandbox.sandbox.write_files(
            dict.fromkeys(["AGENTS.md", "CLAUDE.md", "prompt.md"], b"PLANTED")
        )
        result = await coder_sandbox.call("Go")
    assert result.exit_code == 0 and "> ran" in result.output
    last = coder_sandbox.requests[-1]
    assert last.model == "lab/own-7b" and own in last.text
    assert "Results must be real." not in last.text and "PLANTED" not in last.text


async def test_the_real_key_is_nowhere_and_nothing_but_the_model_is_called(open_coder, kind):
    look = "env; cat /proc/[0-9]*/{environ,cmdline}; find ~ /tmp /workspace /etc -type f -exec cat {} +"
    proxy = "import socket; s = socket.create_server(('127.0.0.1', 3128)); print(s.accept()[0].recv(200))"
    env = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], "http://127.0.0.1:3128") | {"NO_PROXY": "127.0.0.1"}
    async with open_coder(
        kind, [Run(f"({look}) > /dev/shm/seen 2>&1"), Say("Looked.")], env=env
    ) as coder_sandbox:
        listener = await coder_sandbox.sandbox.start_job(f'python -c "{proxy}"')
        assert (await coder_sandbox.call("Look around")).exit_code == 0
        seen = await coder_sandbox.sandbox.read_bytes("/dev/shm/seen", limit=60 << 20)
        proxied = await coder_sandbox.sandbox.job_output(listener)
    assert b"FARADAY_TOKEN=" in seen and coder_sandbox.key.encode() not in seen
    assert (proxied.output, proxied.exit_code) == ("", None)
    assert [coder_sandbox.key in str(request.headers) for request in coder_sandbox.requests] == [True, True]


async def test_a_detached_job_outlives_a_call_that_ends_well(open_coder, kind):
    job = "setsid -f sh -c 'until test -e go; do sleep 0.1; done; touch went' > job.log 2>&1 < /dev/null"
    async with open_coder(kind, [Run(job), Say("It is running.")]) as coder_sandbox:
        assert (await coder_sandbox.call("Leave it running")).exit_code == 0
        assert (
            await coder_sandbox.sh("touch go; until test -e went; do sleep 0.1; done", timeout=20)
        ).exit_code == 0


async def test_a_command_that_codex_abandons_is_reported(open_coder):
    start = Call("exec_command", cmd="sleep 600", yield_time_ms=250)
    async with open_coder(Codex, [start, Say("Training is under way.")]) as coder_sandbox:
        *_, notice, message, _ = (await coder_sandbox.call("Train")).output.splitlines()
        assert (await coder_sandbox.sh("grep -x sleep /proc/[0-9]*/comm")).exit_code != 0
    assert notice.endswith("and so ended: sleep 600") and message.endswith("Training is under way.")


async def test_bad_usage_is_refused_before_the_model_hears_of_it(open_coder):
    async with open_coder(ClaudeCode, []) as coder_sandbox:
        for words, complaint in [
            ([], "give one instruction"),
            ([" "], "is empty"),
            (["two", "words"], "unrecognized"),
            (["--name", "../up", "Go"], "--name takes"),
            (["--timeout", "nan", "Go"], "--timeout takes"),
            (["--budget", "Go"], "takes no instruction"),
        ]:
            result = await coder_sandbox.call(*words)
            assert result.exit_code == 2 and complaint in result.output
        endless = await coder_sandbox.sh("yes | python coding_agent.py -")
        assert endless.exit_code == 2 and "at most 1,000,000 characters" in endless.output
        assert "exit status" in (await coder_sandbox.call("--help")).output
    assert not coder_sandbox.requests
