"""What the policy is told by its tools, in a real sandbox."""

from tests.support.scripted_episodes import call, shell

PROGRESS = r"""
for epoch in 1 2 3; do
  for n in $(seq 0 5000); do printf '\rEpoch %d: \033[32m%d/5000\033[0m' $epoch $n; done
  printf '\nloss 0.%d\r\n' $epoch
done
"""
EPOCHS = "\n".join(f"Epoch {n}: 5000/5000\nloss 0.{n}" for n in (1, 2, 3))


async def test_progress_bars_are_the_lines_that_a_terminal_would_show(harness):
    nested = r"printf 'outer 0\ninner 0\rinner 9\033[A\router 1\n\r\033[Kdone\n'"
    waited, redrawn, _, job = await harness.results(PROGRESS, nested, [shell(PROGRESS, background=True)])
    assert (waited, redrawn) == (EPOCHS, "outer 1\ndone")
    assert EPOCHS in job and job.count("Epoch") == 3


async def test_a_command_does_not_find_its_own_shell_among_the_processes(harness):
    search = "cat /proc/[0-9]*/cmdline >seen; echo train_model.py >word; grep -acf word seen; true"
    assert await harness.results(search, "env | grep -c train_model; true") == ["0", "0"]


async def test_grep_takes_globs_with_braces_and_any_depth(harness):
    expected = {
        "*.{py,md}": "b.md top.py src/a.py src/x/c.py",
        "src/**/*.py": "src/a.py src/x/c.py",
        "**/*.md": "b.md",
        "./src/[a-b].{py,txt}": "src/a.py src/a.txt",
        "/workspace/top.py": "top.py",
    }
    _, *found, unclosed = await harness.results(
        "mkdir -p src/x; echo needle | tee top.py b.md src/a.py src/a.txt src/x/c.py",
        [call("grep_files", pattern="^needle", include=glob) for glob in [*expected, "*.{py"]],
    )
    assert [text.replace(":1:needle", "").split() for text in found] == [*map(str.split, expected.values())]
    assert "not a valid glob" in unclosed
