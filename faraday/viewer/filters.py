"""The search form, from a query string to SQL."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from faraday.errors import FaradayError
from faraday.viewer.summary import FLAGS, words

ORDERS = {
    "latest": "step DESC, split, task, number",
    "earliest": "step, split, task, number",
    "best": "reward DESC, step DESC, id",
    "worst": "reward IS NULL, reward, step DESC, id",
    "most advantage": "advantage DESC, step DESC, id",
    "least advantage": "advantage IS NULL, advantage, step DESC, id",
    "most turns": "turns DESC, step DESC, id",
}

_Count = Annotated[int, Field(ge=0, le=10**6)]
_Score = Annotated[float, Field(ge=0, le=1)]


class Filters(BaseModel):
    """The values of the search form."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, str_max_length=200)

    text: str = ""
    task: str = ""
    split: str = ""
    ending: str = ""
    flag: str = ""
    advantage: Literal["", "positive", "negative"] = ""
    min_score: _Score | None = None
    max_score: _Score | None = None
    first_step: _Count | None = None
    last_step: _Count | None = None
    order: str = "latest"
    page: Annotated[_Count, Field(ge=1)] = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        try:
            return cls.model_validate({name: value for name, value in query.items() if value.strip()})
        except ValidationError as error:
            fault = error.errors()[0]
            raise FaradayError(f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}.") from None

    @field_validator("flag", "order")
    @classmethod
    def _is_known(cls, value: str, info: Any) -> str:
        if value not in (choices := FLAGS if info.field_name == "flag" else ORDERS):
            raise ValueError(f"give one of {', '.join(choices)}")
        return value

    @field_validator("text")
    @classmethod
    def _has_a_word(cls, value: str) -> str:
        if not words([value]):
            raise ValueError("only letters and digits are searched")
        return value

    def where(self) -> tuple[str, list[str | float]]:
        """The SQL condition for these filters, and its parameters."""
        # A mean of fifths can miss a typed bound by its last bit.
        tests: dict[str, str | float | None] = {
            "id IN (SELECT rowid FROM words(?))": " ".join(f'"{word}"' for word in words([self.text])),
            "instr(lower(task), lower(?))": self.task,
            "split = ?": self.split,
            "ending = ?": self.ending,
            "flags & ?": 1 << list(FLAGS).index(self.flag) if self.flag else None,
            "advantage * ? > 0": {"positive": 1, "negative": -1}.get(self.advantage),
            "reward >= ? - 1e-9": self.min_score,
            "reward <= ? + 1e-9": self.max_score,
            "step >= ?": self.first_step,
            "step <= ?": self.last_step,
        }
        given = {test: value for test, value in tests.items() if value is not None and value != ""}
        return " AND ".join(given) or "1", list(given.values())
