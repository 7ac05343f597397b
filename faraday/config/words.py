"""The `key=value` words of a command line."""

from collections.abc import Iterable


def split_word(word: str) -> tuple[str, str | None]:
    """The key and the text of the value. That text is None if the word is not `key=value`."""
    # A leading + is Hydra's mark for a key that the recipe doesn't mention.
    key, equals, text = word.lstrip("+").partition("=")
    return key, text if key and equals else None


def given_values(words: Iterable[str]) -> dict[str, str]:
    """The text that each key was last given. Words that are not `key=value` are left out."""
    return {key: text for key, text in map(split_word, words) if text is not None}
