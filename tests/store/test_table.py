from pathlib import Path

import pytest

from faraday.errors import FaradayError
from faraday.store.table import Row, read_table

COLUMNS = {"task": ["task id", "task"], "score": ["score"], "note": ["note"]}


def read(folder: Path, content: str | bytes, plain_list: str | None = None) -> list[Row]:
    (path := folder / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, COLUMNS, required=["task"], plain_list=plain_list)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('task,score\na,"0,5"\nb,\n', [2, 3]),
        ("\ufeffsep=;\r\nTask_ID;Task; Score (0-1)\r\na;x;0,5\r\n;;\r\nb;y\r\n", [3, 5]),
        ("Scores, May\n\nSCORE\tother\ttask\n0,5\t\t a \nSCORE\tother\ttask\n# b failed\n\t\tb", [4, 7]),
        ('task|score||\n="a"|\'0,5||\nb|||\n', [2, 3]),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path: Path, text: str, lines: list[int]) -> None:
    cells = [{"task": "a", "score": "0,5"}, {"task": "b", "score": ""}]
    assert read(tmp_path, text) == list(map(Row, lines, cells))


def test_one_column_needs_no_header_where_the_caller_names_it(tmp_path: Path) -> None:
    assert read(tmp_path, "# mine, all\na\n\nb\n", "task") == [Row(2, {"task": "a"}), Row(4, {"task": "b"})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("a,1\nb,2\n", "no header row"),
        ("name,score\na,1\n", "no column named task"),
        ("task,score,Score\na,1,2\n", "2 columns named score"),
        ("task,score\na,0,5\n", "line 2: it has more cells"),
        ('task,score\n"a,1\nb,2\n', "line 2: .* quotation mark"),
        ("task\né\n".encode("cp1252"), "CSV UTF-8"),
        ("task\na\n".encode("utf-16-le"), "CSV UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path: Path, content: str | bytes, message: str) -> None:
    with pytest.raises(FaradayError, match=message):
        read(tmp_path, content)
