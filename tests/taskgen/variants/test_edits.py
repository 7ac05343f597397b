import pytest

from faraday.taskgen.variants.edits import Edit, Rename, edited, mentions, with_caption_marked


def apply(text, edits=(), **renames):
    edits = [Edit(old=old, new=new) for old, new in edits]
    renames = [Rename(old=old, new=new) for old, new in renames.items()]
    return edited(f"{text}|[[CAPTION]]", edits, renames, "MNIST").removesuffix("|MNIST")


def test_a_quotation_matches_across_lines_and_keeps_the_pages():
    assert (
        apply("It con-\nverges\fvery\nfast. End.", [("converges very fast.", "is\fslow.")])
        == "It is\nslow.\f End."
    )


@pytest.mark.parametrize(
    ("edits", "fault"),
    [
        ([("three", "")], "occurs 0 times"),
        ([("one", "")], "occurs 2 times"),
        ([(" ", "x")], "occurs 0 times"),
        ([("one two", ""), ("two one", "")], "overlap"),
        ([("[[CAPTION]]", "")], "must hold"),
    ],
)
def test_a_doubtful_edit_is_refused(edits, fault):
    with pytest.raises(ValueError, match=fault):
        apply("one two one", edits)


def test_names_can_trade_places():
    assert apply("Adam beats SGD.", Adam="SGD", SGD="Adam") == "SGD beats Adam."


def test_the_longer_name_wins_and_the_caption_is_left_alone():
    renames = {"MNIST": "SVHN", "Fashion-MNIST": "Kuzushiji-MNIST", "caption": "title"}
    assert apply("Fashion-MNIST, mnist, a caption", **renames) == "Kuzushiji-MNIST, SVHN, a title"


@pytest.mark.parametrize(
    ("text", "count"), [("cifar 10, CIFAR10, CIFAR–10, CI-\nFAR-\n10", 4), ("CIFAR-100, SCIFAR-10", 0)]
)
def test_a_name_is_found_however_it_is_spelled(text, count):
    assert len(mentions(text, "CIFAR-10")) == count


def test_the_caption_is_marked_only_where_that_is_certain():
    assert with_caption_marked("a Figure 1:\nLoss. b", "Figure 1: Loss.") == "a [[CAPTION]] b"
    assert with_caption_marked("Loss. Loss.", "Loss.") == "Loss. Loss."
