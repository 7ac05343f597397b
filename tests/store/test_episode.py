import json
import math

import pytest
from pydantic import ValidationError

from faraday import shipped
from faraday.errors import FaradayError
from faraday.store.episode import (
    Ending,
    EpisodeLog,
    MalformedCall,
    Reply,
    ToolCall,
    Turn,
    TurnTokens,
    read_episode,
)
from faraday.store.verdict import Verdict
from tests.support.records import PROMPT, sampled_turn, verdict


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episode.jsonl"


def test_an_episode_reads_back_whole(path):
    log = EpisodeLog(path, "task", PROMPT)
    calls = [ToolCall(name="shell", arguments={"command": "a\u2028b"}), MalformedCall(text="{", error="bad")]
    log.add(Turn(reply=Reply(reasoning="hm", calls=calls), changed_files=["a"]))
    log.add(sampled_turn(3))
    assert log.end(Ending.FINISHED, 2.5) == read_episode(path)


def test_log_probabilities_that_are_not_finite_survive_as_strict_json(path):
    log = EpisodeLog(path, "task", PROMPT)
    tokens = TurnTokens(
        prompt_ids=[], ids=[1, 2], logprobs=[math.nan, -math.inf], first_version=0, last_version=0
    )
    log.add(Turn(reply=Reply(tokens=tokens)))
    log.end(Ending.FINISHED, 1)
    json.loads(path.read_text().splitlines()[1], parse_constant=pytest.fail)
    first, second = read_episode(path).turns[0].reply.tokens.logprobs
    assert math.isnan(first) and second == -math.inf


def test_an_episode_cut_off_anywhere_reads_as_unfinished(path):
    log = EpisodeLog(path, "task", PROMPT)
    log.add(sampled_turn(1))
    log.end(Ending.FINISHED, 1)
    whole = path.read_bytes()
    for length in range(len(whole) - 1):
        path.write_bytes(whole[:length])
        assert read_episode(path) is None


def test_a_newer_format_is_refused(path):
    EpisodeLog(path, "task", PROMPT).end(Ending.FINISHED, 1)
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(FaradayError, match="not episode format 1"):
        read_episode(path)


@pytest.mark.parametrize("score", [7, -0.1, "0.5", True, None, math.nan])
def test_a_malformed_score_is_never_coerced(score):
    fields = verdict(0.5).model_dump()
    fields["scores"]["visual_fidelity"] = score
    with pytest.raises(ValidationError):
        Verdict.model_validate(fields)


def test_the_shipped_schema_describes_the_verdict():
    assert (
        json.loads((shipped.ROOT / "judges" / "verdict.schema.json").read_text())
        == Verdict.model_json_schema()
    )
