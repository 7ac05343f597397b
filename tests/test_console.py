import logging

import pytest

from faraday.console import advance, log_to_stdout, phase

TEXT = "100% of [bold]%s[/bold] :smile: [/nothing] %(x)d " + "long " * 40 + "line"


@pytest.fixture
def unconfigured(monkeypatch):
    log = logging.getLogger("faraday")
    level = log.level
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    log.setLevel(logging.NOTSET)
    yield log
    log.setLevel(level)


def test_a_message_is_shown_once_as_plain_text(unconfigured, capsys, caplog):
    log_to_stdout()
    log_to_stdout()
    with phase(TEXT, 2):
        logging.getLogger("faraday.session").warning(TEXT)
        advance()
    assert capsys.readouterr() == (f"{TEXT}\n" * 2, "")
    assert not caplog.messages


def test_a_programs_own_handler_gets_the_lines_instead(unconfigured, capsys, caplog):
    unconfigured.setLevel(logging.INFO)
    log_to_stdout()
    with phase(TEXT, 2):
        advance()
    assert caplog.messages == [TEXT]
    assert capsys.readouterr().out == ""
