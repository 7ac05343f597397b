"""The manual's links, its generated reference, and the examples that it prints in full."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from faraday.config.resolve import resolve
from faraday.envs.base import load_env
from faraday.session.sft_data import recorded_episodes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """Each heading's anchor, as GitHub makes it."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_to_a_file_and_to_one_heading(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_page_that_the_code_names_exists():
    folders = ("faraday", "scripts", "examples", "recipes", "slurm")
    files = [ROOT / "Dockerfile", *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    named = {
        link
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for link in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8", "replace"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


def test_the_settings_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_reference.py"))
    is_current = script["render"]() == script["PAGE"].read_text(encoding="utf-8")
    assert is_current, "Run `python scripts/settings_reference.py`."


def test_the_manual_names_only_what_the_examples_define():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    text = text.replace("my_env.py:", "examples/own_env.py:")  # the quickstart's copy
    parts = set(re.findall(r"(examples/\w+\.py):(\w+)", text))
    assert parts
    for file, name in parts:
        assert re.search(rf"^(class|def|async def) {name}\b", (ROOT / file).read_text(), re.M), (file, name)


@pytest.mark.parametrize(("file", "name"), [("products.py", "Products"), ("guess.py", "Guess")])
def test_the_manuals_environments_pass_the_checks_before_a_run(tmp_path, file, name):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    (tmp_path / file).write_text(re.search(rf"^# {file}\n(.*?)^```", page, re.M | re.S)[1])
    env = load_env(resolve([f"env={tmp_path / file}:{name}", "profile=laptop"]))
    env.check_splits(env.checked_tasks)
    env.check_tasks(env.checked_tasks, [])


def test_the_manuals_demonstrations_can_be_learned_from(tmp_path):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for file in ("guess.py", "demos.py"):
        (tmp_path / file).write_text(re.search(rf"^# {file}\n(.*?)^```", page, re.M | re.S)[1])
    subprocess.run([sys.executable, "demos.py"], cwd=tmp_path, check=True)
    episodes = recorded_episodes(tmp_path / "demos", None)
    assert len(episodes) == 90
    assert {turn.reply.calls[0].name for episode in episodes for turn in episode.turns} == {"guess"}
