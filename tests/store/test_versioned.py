from typing import Literal

import pytest
from pydantic import BaseModel

from faraday.errors import FaradayError
from faraday.store.versioned import read_fields, read_record, require_record


class Record(BaseModel):
    format: Literal[1] = 1
    step: int


@pytest.mark.parametrize(
    "read", [lambda path: read_record(path, Record), lambda path: read_fields(path, "step")]
)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 2}', "has format 2.*Upgrade it"),
        (b'{"format": 1}', "is damaged"),
        (b'{"form', "is damaged"),
        (b"[1]", "is damaged"),
        (b"\xff\0", "is damaged"),
    ],
)
def test_a_newer_file_is_told_from_a_damaged_one(tmp_path, read, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(FaradayError, match=rf"a\.json {message}"):
        read(tmp_path / "a.json")


def test_a_missing_file_is_none_unless_it_is_required(tmp_path):
    assert read_record(tmp_path / "a.json", Record) is None
    with pytest.raises(FaradayError, match="is missing"):
        require_record(tmp_path / "a.json", Record)
