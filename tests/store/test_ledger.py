import pickle

import pytest

from faraday.errors import FaradayError
from faraday.store.ledger import Ledger, Spending

ONE = Spending(requests=1, input_tokens=30_000, cached_tokens=90_000, output_tokens=3000, usd=0.42)
UNPRICED = Spending(requests=1, input_tokens=5, output_tokens=2, unpriced=1)


def test_an_unknown_price_is_never_shown_as_nothing():
    assert str(ONE) == "$0.42 (120,000 tokens in, 90,000 of them cached; 3,000 out)"
    assert str(UNPRICED) == "price unknown (5 tokens in; 2 out)"
    assert str(ONE + UNPRICED).startswith("$0.42, and the price of 1 of 2 requests is unknown (")
    assert str(Spending(requests=1, usd=0.001)).startswith("under $0.01")
    assert Spending() + ONE == ONE


def test_every_writer_is_counted_once_also_after_a_restart(tmp_path):
    folder = tmp_path / "ledger"
    first = Ledger(folder)
    assert first.total() == Spending() and not folder.exists()
    first.add("rollouts/train/step_000001/a", "coder", "m", ONE)
    second = pickle.loads(pickle.dumps(first))
    assert first.total() == ONE
    second.add("rollouts/train/step_000002/a", "coder", "m", ONE)
    first.add("rollouts/train/step_000002/a", "judge", "m", UNPRICED)
    assert len(list(folder.iterdir())) == 2
    for ledger in (first, second, Ledger(folder)):
        assert ledger.total() == ONE + ONE + UNPRICED
        assert ledger.by_role() == {"coder": ONE + ONE, "judge": UNPRICED}
        assert ledger.by_role("rollouts/train/step_000001") == {"coder": ONE}


def test_half_a_line_counts_when_it_is_whole_and_no_line_is_read_twice(tmp_path):
    Ledger(tmp_path).add("a\nb", "coder", "m", ONE)
    (file,) = tmp_path.iterdir()
    line, reader = file.read_bytes(), Ledger(tmp_path)
    file.write_bytes(line + line[:20])
    assert reader.total() == ONE
    file.write_bytes(b"?" * len(line) + line)
    assert reader.total() == ONE + ONE


@pytest.mark.parametrize(("line", "said"), [("nonsense", "damaged"), ('{"format": 2}', "newer Faraday")])
def test_a_line_that_cant_be_read_is_an_error_and_not_a_lower_total(tmp_path, line, said):
    (tmp_path / "a.jsonl").write_text(line + "\n")
    with pytest.raises(FaradayError, match=said):
        Ledger(tmp_path).total()


def test_a_request_counts_at_its_estimate_until_its_end_is_read_in_whichever_file(tmp_path):
    writer, reader = Ledger(tmp_path / "a"), Ledger(tmp_path / "a")
    request = writer.begin("rollouts/0/", "coder", "m", Spending(output_tokens=9, usd=5.0))
    writer.flush()
    assert reader.total() == reader.by_role()["coder"] == Spending(1, output_tokens=9, usd=5.0)
    writer.end(request, ONE, 200)
    writer.flush()
    assert reader.total() == ONE and reader.usd_under(["rollouts/", "x/"]) == {"rollouts/": 0.42, "x/": 0}
    (file,) = (tmp_path / "a").iterdir()
    for name, line in zip("21", file.read_text().splitlines(keepends=True), strict=True):
        (tmp_path / f"{name}.jsonl").write_text(line)
    assert Ledger(tmp_path).total() == ONE
