"""The check is given redactions that are wrong in known ways."""

import pytest

from faraday.errors import FaradayError
from faraday.taskgen.box import Box
from faraday.taskgen.check import Checker
from faraday.taskgen.content.program import fingerprint
from faraday.taskgen.redact import Redaction
from tests.taskgen.papers import BOX, CAPTION, CURVE, PROSE, Paper, text

UNSEEN = "BT 3 Tr /F 9 Tf {} 20 Td (text layer) Tj 0 Tr ET "
REST = PROSE + UNSEEN.format(20)


def check(tmp_path, first, second=CURVE, banned=False, thumbnail=False):
    original, redacted = Paper(tmp_path), Paper(tmp_path)
    original.page(REST + CURVE)
    original.page(CURVE)
    before = original.save().read_bytes()
    image = redacted.image("Im")
    redacted.page(first, **{"Thumb": image} if thumbnail else {})
    redacted.page(second)
    after = redacted.save().read_bytes()
    redaction = Redaction(after, frozenset([fingerprint(image)] if banned else []), (), (), ())
    return Checker(before).check(redaction, 1, Box(*BOX), CAPTION)


def test_a_true_redaction_passes(tmp_path):
    assert check(tmp_path, REST) is None


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"first": REST + CURVE}, "cuts through"),
        ({"first": REST + CURVE + "1 g 95 95 210 210 re f"}, "an object of the figure stays"),
        ({"first": REST + "1 g 150 150 m 160 150 l f"}, "an object of the figure stays"),
        ({"first": REST + "1 g " + text(250, 200, "white words that cross the edge")}, "text stays"),
        ({"first": REST + "0 0 20 20 re f"}, "outside the box"),
        ({"first": PROSE + UNSEEN.format(20.2)}, "would move or go"),
        ({"first": REST.replace(CAPTION, "")}, "caption"),
        ({"first": REST, "second": ""}, "page 2"),
        ({"first": REST, "banned": True}, "a graphic of the figure stays"),
        ({"first": REST, "thumbnail": True}, "thumbnail"),
    ],
)
def test_a_false_redaction_fails(tmp_path, fault, reason):
    with pytest.raises(FaradayError, match=reason):
        check(tmp_path, **fault)
