"""Small Harbor tasks of the tests' own, and an image for them that has neither Python nor git."""

from faraday.config.resolve import resolve

BASE = "localhost/bare:latest"
OFFLINE = '[environment]\nnetwork_mode = "no-network"\n'
SEPARATE = 'artifacts = ["/app/answer.txt"]\n[verifier]\nenvironment_mode = "separate"\n' + OFFLINE
FILES = {
    "task.toml": OFFLINE,
    "instruction.md": "<!-- harbor-canary GUID 0 -->\n\nWrite 42 to answer.txt.\n",
    "environment/Dockerfile": f"FROM {BASE}\nENV GREETING=hello\nWORKDIR /app\n",
    "tests/test.sh": """#!/bin/bash
if [ "$(cat /app/answer.txt)" = 42 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
""",
    "solution/solve.sh": "#!/bin/bash\necho 42 > answer.txt\n",
}


def write_task(folder, files=None):
    """A task that asks for 42 in a file, with these files added, replaced or, if None, left out."""
    for name, text in (FILES | (files or {})).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def harbor_settings(tasks, *words):
    return resolve(["env=harbor", f"tasks.path={tasks}", *words])


def use_engine(engines, runtime, monkeypatch):
    """Lead Faraday to the tests' own engine, which then has BASE."""
    for name, value in (engines.env | {"XDG_CACHE_HOME": str(engines.folder / "cache")}).items():
        monkeypatch.setenv(name, value)
    if runtime.ask("image", "inspect", BASE).returncode != 0:
        tar, left_out = engines.folder / "bare.tar", ["--exclude=*python*", "--exclude=git"]
        engines.run("tar", "-cf", tar, *left_out, "-C", engines.folder / "root", ".")
        engines.run(runtime.name, "import", tar, BASE)
