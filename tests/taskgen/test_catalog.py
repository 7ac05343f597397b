"""The shape of the committed catalogue of papers. Nothing here is downloaded."""

import csv
import re
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

CATALOG = Path(__file__).parents[2] / "replica_tasks" / "catalog.csv"
COLUMNS = ["id", "title", "arxiv", "url", "year", "domain", "topic"]
PUBLISHERS = {"proceedings.neurips.cc", "proceedings.mlr.press", "www.jmlr.org", "www.jair.org"}
SCIENCES = {"materials", "weather", "molecular dynamics", "structural biology", "chemistry"}


@pytest.fixture(scope="module")
def papers():
    with CATALOG.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def arxiv_form(year):
    """The ids that arXiv gave out in a year: it changed its scheme in April 2007 and in 2015."""
    old = rf"[a-z-]+/{year % 100:02}(0[1-9]|1[0-2])\d{{3}}"
    new = rf"{year % 100:02}(0[1-9]|1[0-2])\.\d{{{4 if year < 2015 else 5}}}"
    return old if year < 2007 else new if year > 2007 else f"{old}|{new}"


def test_there_are_a_hundred_complete_rows(papers):
    assert len(papers) == 100
    for paper in papers:
        assert list(paper) == COLUMNS, paper
        assert all(value == value.strip() for value in paper.values()), paper
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", paper["id"]), paper
        assert paper["title"], paper
        assert paper["topic"], paper
        assert bool(paper["arxiv"]) != bool(paper["url"]), paper


@pytest.mark.parametrize("column", ["id", "title", "arxiv", "url"])
def test_no_paper_is_listed_twice(papers, column):
    counts = Counter(paper[column].casefold() for paper in papers if paper[column])
    assert [value for value, count in counts.items() if count > 1] == []


def test_an_arxiv_id_has_no_version_and_is_of_the_papers_year(papers):
    wrong = [
        paper["id"]
        for paper in papers
        if paper["arxiv"] and not re.fullmatch(arxiv_form(int(paper["year"])), paper["arxiv"])
    ]
    assert wrong == []


def test_a_url_is_at_an_open_publisher(papers):
    urls = [urlsplit(paper["url"]) for paper in papers if paper["url"]]
    assert {url.scheme for url in urls} == {"https"}
    assert {url.netloc for url in urls} <= PUBLISHERS


def test_about_a_quarter_of_the_papers_are_held_out(papers):
    assert Counter(paper["domain"] for paper in papers) == {"ml": 76, "science": 24}


def test_machine_learning_is_spread_evenly_over_the_years(papers):
    years = Counter(int(paper["year"]) for paper in papers if paper["domain"] == "ml")
    assert sorted(years) == list(range(1990, 2027))
    assert max(years.values()) <= 3


def test_the_five_sciences_have_about_equal_shares(papers):
    topics = Counter(paper["topic"] for paper in papers if paper["domain"] == "science")
    assert set(topics) == SCIENCES
    assert max(topics.values()) - min(topics.values()) <= 1
