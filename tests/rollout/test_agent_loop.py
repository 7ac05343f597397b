"""Scripted episodes in a real sandbox."""

import asyncio
import io
import tarfile

import pytest

from faraday import shipped
from faraday.rollout.policy import CutShort
from faraday.store.episode import Ending, MalformedCall, Reply, read_episode
from tests.support.scripted_episodes import call, shell

WAIT = Reply(content="Waiting.")
TWO_SECONDS = ["rollout.minutes=0.034"]


def archived(submission):
    with tarfile.open(fileobj=io.BytesIO(submission.workspace)) as archive:
        return archive.getnames()


async def test_the_workspace_holds_the_materials(harness, practice):
    listing, caption, paper, time, logs, status = await harness.results(
        "ls", "cat caption.md", "cat paper.txt", "./check_time.sh", "touch logs/x", "git status --short"
    )
    materials = {
        "paper.pdf",
        "paper.txt",
        "caption.md",
        "prompt.md",
        "check_time.sh",
        "coding_agent.py",
        "logs",
    }
    assert set(listing.split()) == materials
    assert caption == practice["momentum-descent"].caption
    assert "momentum" in paper and time.endswith("s left") and "Read-only" in logs and status == "[ok]"


async def test_the_full_prompt_states_the_caption_and_the_time(harness, practice):
    (prompt,) = await harness.results("cat prompt.md", settings=["rollout.prompt=full"])
    assert practice["momentum-descent"].caption in prompt and "10 minutes" in prompt


async def test_the_file_tools_work_together(harness):
    _, text, listing, found = await harness.results(
        [call("apply_patch", patch="*** Begin Patch\n*** Add File: notes/a.md\n+one\n+two\n*** End Patch")],
        [
            call("read_file", path="notes/a.md", offset=2),
            call("list_dir", path="notes"),
            call("grep_files", pattern="t.o", path="notes"),
        ],
    )
    assert "two" in text and "one" not in text and "a.md" in listing and "a.md:2:two" in found


async def test_a_turns_calls_run_at_once_and_answer_in_call_order(harness):
    first = shell("until [ -e go ]; do sleep 0.01; done; echo first", timeout_ms=20_000)
    assert await harness.results([first, shell("touch go; echo second")]) == ["first", "second"]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (MalformedCall(text="{", error="The call is not valid JSON."), "not valid JSON"),
        (call("browse"), "There is no tool 'browse'. The tools are apply_patch, read_file"),
        (call("shell"), "command: Field required"),
        (call("shell", command=["ls"]), "command: Input should be a valid string"),
        (shell("ls", cwd="/"), "shell takes command, timeout_ms, background"),
        (shell("ls", timeout_ms=5, background=True), "not both"),
        (shell("ls", timeout_ms=10**400), "timeout_ms"),
    ],
)
async def test_a_bad_call_comes_back_as_an_error_and_the_rest_run(harness, bad, complaint):
    episode = (await harness.play([bad, shell("echo fine")])).episode
    error, fine = (result.content for result in episode.turns[0].results)
    assert error.startswith("Error: ") and complaint in error and fine == "fine"
    assert (episode.turns[0].invalid_calls, episode.ending) == (1, Ending.FINISHED)


async def test_a_tool_that_fails_says_why(harness):
    calls = [call("read_file", path="nope"), call("kill_job", job_id=9), call("apply_patch", patch="hello")]
    calls += [shell("a\0b"), call("read_file", path="a\0b"), call("grep_files", pattern="(")]
    *errors, code, slow = await harness.results(
        [*calls, shell("echo no; exit 3"), shell("sleep 60", timeout_ms=300)]
    )
    assert all(error.startswith("Error: ") for error in errors)
    assert code == "no\n[exit code 3]" and slow.startswith("[timed out after")


async def test_long_output_is_cut_in_the_middle_and_kept_in_the_logs(harness):
    cut, lines = await harness.results(
        "seq 1000", "grep -c . logs/output_1.txt", settings=["rollout.output_chars=100"]
    )
    assert cut.startswith("1\n2\n") and cut.endswith("999\n1000")
    assert "[3792 characters cut; see logs/output_1.txt]" in cut and lines == "1000"


async def test_names_and_output_that_are_not_utf8_are_stored(harness):
    episode = (await harness.play("touch $'a\\xff'; printf '\\xfe'", [call("list_dir")])).episode
    assert read_episode(harness.folder.episode) == episode and len(episode.turns[0].changed_files) == 1


async def test_an_idle_agent_is_woken_when_a_job_ends(harness):
    started, woken = await harness.results([shell("sleep 0.5; echo result", background=True)], WAIT)
    assert (started, woken) == ("Started job 1.", "Job 1 ended with exit code 0.\nresult")


async def test_a_job_that_ended_unnoticed_is_reported_before_the_episode_ends(harness):
    results = await harness.results([shell("touch done", background=True)], "sleep 0.5", WAIT)
    assert results[-1] == "Job 1 ended with exit code 0."


async def test_a_job_can_be_watched_and_killed_and_then_wakes_nobody(harness):
    _, _, running, killed = await harness.results(
        [shell("echo begun; touch up; sleep 600", background=True)],
        "until [ -e up ]; do sleep 0.01; done; sleep 0.2",
        [call("job_output", job_id=1)],
        [call("kill_job", job_id=1)],
    )
    assert running == "Job 1 is still running.\nbegun" and killed.startswith("Job 1 ended with exit code 137")


@pytest.mark.parametrize(
    "stall",
    [["sleep 600"], [[shell("sleep 600", background=True)], WAIT], [lambda: asyncio.sleep(600)]],
    ids=["in a call", "waiting for a job", "while sampling"],
)
async def test_the_clock_ends_an_episode_and_its_work_is_kept(harness, stall):
    submission = await harness.play("echo kept > writeup.md", *stall, "touch late", settings=TWO_SECONDS)
    assert submission.episode.ending == Ending.OUT_OF_TIME
    assert "writeup.md" in archived(submission) and "late" not in archived(submission)


@pytest.mark.parametrize("ending", [Ending.TURN_TOO_LONG, Ending.CONTEXT_FULL])
async def test_a_turn_that_is_cut_short_is_recorded_but_not_carried_out(harness, ending):
    submission = await harness.play(CutShort(ending, Reply(calls=[shell("touch late")])))
    assert (submission.episode.ending, len(submission.episode.turns)) == (ending, 1)
    assert "late" not in archived(submission)


async def test_the_folder_holds_the_episode_the_plot_and_the_workspace(harness):
    submission = await harness.play("python coding_agent.py 'Run all methods'")
    assert read_episode(harness.folder.episode) == submission.episode
    assert (harness.folder.path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert (harness.folder.path / "workspace.tar.gz").read_bytes() == submission.workspace
    assert {"run.py", "plot.png", ".git/logs/HEAD"} <= set(submission.episode.turns[0].changed_files)


async def test_a_link_to_the_gold_plot_is_not_followed(harness, practice):
    submission = await harness.play(f"ln -s {practice['momentum-descent'].gold_plot} plot.png")
    assert submission.plot is None and not (harness.folder.path / "plot.png").exists()


async def test_nothing_secret_is_in_the_policys_sight(harness, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    await harness.play("echo mine > sibling.txt")
    names = (
        "-name gold.png -o -name rubric.md -o -name episode.jsonl -o -name sibling.txt -o -name tasks.jsonl"
    )
    found, source, package, environment = await harness.results(
        f"find / -path /proc -prune -o \\( {names} -o -path '*momentum-descent*' \\) -print 2>/dev/null; :",
        f"ls {shipped.PRACTICE_TASKS} {harness.folder.path}",
        "python -c 'import faraday'",
        "env",
    )
    assert found == "[ok]" and source.count("No such file") == 2
    assert "No module named 'faraday'" in package and "sk-planted" not in environment
