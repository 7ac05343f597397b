"""Under every runtime, a rollout's home folder can be copied into the sandbox of a judge's rerun."""

from faraday.judge.base import _COPY_HOME, _KEPT_HOME
from faraday.rollout.episode_dir import settle
from faraday.sandbox import open_sandbox, scratch_folder


async def test_another_sandbox_copies_a_home_with_its_locked_files(runtime, workspace, start):
    with scratch_folder() as home:
        async with open_sandbox(runtime, workspace, home=home) as sandbox:
            script = "mkdir ~/data; echo 42 > ~/data/set; mkfifo ~/pipe; chmod 000 ~/data/set ~/data"
            assert (await sandbox.run(script, timeout=60)).exit_code == 0
            await settle(sandbox)
        rerun = await start(read_only={_KEPT_HOME: home})
        copied = await rerun.run(_COPY_HOME, timeout=60)
        assert (copied.exit_code, copied.output) == (0, "")
        assert (await rerun.run("cat ~/data/set && rm -r ~/data", timeout=60)).output == "42\n"
        assert (home / "data/set").exists()
