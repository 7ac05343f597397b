import subprocess
import sys

import pytest

from faraday.cli import _COMMANDS, main
from faraday.cli.parser import CommandParser

NESTED = [
    "tasks build",
    "tasks variants",
    "tasks review",
    "tasks add",
    "judge score",
    "judge study",
    "image build",
]


@pytest.mark.parametrize("command", [*_COMMANDS, *NESTED])
def test_each_command_has_its_own_help_and_names_an_unknown_option(command, capsys):
    for option, code in [("--help", 0), ("--no-such-option", 2)]:
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), option])
        assert stop.value.code == code
        assert "".join(capsys.readouterr()).startswith(f"usage: faraday {command} ")


def test_settings_may_stand_on_both_sides_of_a_subcommands_option():
    parser = CommandParser()
    parser.add_subparsers().add_parser("score").add_settings()
    args = parser.parse_args(["score", "a=1", "--dry-run", "b=2"])
    assert (args.settings, args.dry_run) == (["a=1", "b=2"], True)


def test_the_list_of_commands_imports_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "faraday", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in _COMMANDS)
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"pydantic", "rich", "yaml"}
