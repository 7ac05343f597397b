import pytest

from faraday.config.launcher import time_limit_seconds
from faraday.config.resolve import read_settings, resolve, to_yaml
from faraday.errors import FaradayError
from faraday.launch.grid import read_grid, split_values

LAPTOP = ["recipe=stage_iv", "profile=laptop"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("3e-6,6e-6", ["3e-6", "6e-6"]),
        ("a, b", ["a", "b"]),
        ("[0.3,4.0]", ["[0.3,4.0]"]),
        ("[laptop,a.yaml],[laptop,'b],.yaml']", ["[laptop,a.yaml]", "[laptop,'b],.yaml']"]),
        ("'a,b',\"c,d\"", ["'a,b'", '"c,d"']),
        ("'it''s,one','',two", ["'it''s,one'", "''", "two"]),
        ("it's,don't", ["it's", "don't"]),
        ("a\\,b", ["a,b"]),
        ("${oc.env:A,b},c", ["${oc.env:A,b}", "c"]),
        ("two words", ["two words"]),
    ],
)
def test_only_commas_outside_brackets_and_quotes_make_a_list(text, values):
    assert split_values("key", text) == values


def test_each_combination_is_a_point_with_a_folder_of_its_own():
    grid = read_grid(["recipe=stage_iii,stage_iv", "profile=laptop", "optim.lr=3e-6,6e-6", "seed=7"])
    chosen = [(s.judge.samples, s.optim.lr, s.seed) for _, s in grid.trials]
    assert chosen == [(1, 3e-6, 7), (1, 6e-6, 7), (3, 3e-6, 7), (3, 6e-6, 7)]
    assert grid.trials[1][1].run.folder == grid.folder.path / "runs/stage_iii-optim.lr_6e-6"


def test_the_same_grid_finds_its_folder_again_and_another_gets_its_own():
    first, raised, other = (
        read_grid([*LAPTOP, *words.split()]).folder
        for words in ["seed=0,1", "seed=1,0 run.max_usd=5", "seed=0,2"]
    )
    assert first == raised != other


def test_values_that_look_alike_as_names_get_different_folders():
    grid = read_grid([*LAPTOP, "model.name=a/m,b/m,../x y,../x_y"])
    names = {settings.run.folder.name for _, settings in grid.trials}
    assert len(names) == 4 and all(name.replace(".", "").isidentifier() for name in names)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("optim.lr=1e-4,fast", "With optim.lr=fast: optim.lr='fast'"),
        ("seed=0,", "empty value"),
        ("seed=0, 1", "empty value"),
        ("optim.lr=1e-4,0.0001", "the same run"),
        ("launcher.nodes=1,2", "All trials must share launcher.nodes"),
        ("run.max_usd=1,2", "All trials must share run.max_usd"),
        ("seed=0,1 run.dir=runs/${seed}", "whole sweep's folder"),
        ("launcher.time=2days", "HOURS:MINUTES:SECONDS"),
        ("launcher.time=4", "leaves no time"),
        ("launcher.directives=--array=1", "its own choice of --array"),
        ("launcher.directives=qos", "one long option"),
        ("launcher.memory=lots", "launcher.memory"),
        (
            f"seed={','.join(map(str, range(40)))} lora.rank={','.join(map(str, range(1, 41)))}",
            "1,600 trials",
        ),
    ],
)
def test_a_mistake_is_named(words, complaint):
    with pytest.raises(FaradayError, match=complaint):
        read_grid([*LAPTOP, *words.split()])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("90:30", 5430), ("1:30:05", 5405), ("2-3", 183_600), ("2-3:10", 184_200), ("0-0:0:9", 9)],
)
def test_a_time_limit_is_read_as_slurm_reads_it(text, seconds):
    assert time_limit_seconds(text) == seconds


@pytest.mark.parametrize("time", ["48:00:00", "90", "2-0"])
def test_a_time_that_yaml_would_turn_into_a_number_is_taken_as_typed(tmp_path, time):
    (tmp_path / "site.yaml").write_text(f"launcher:\n  time: {time}\n")
    assert resolve(["recipe=stage_iv", f"profile={tmp_path}/site.yaml"]).launcher.time == time


@pytest.mark.parametrize("typed", [r"echo \${HOME}", r"a\\\${b} c\d"])
def test_stored_settings_give_the_same_text_again(tmp_path, typed):
    settings = resolve([*LAPTOP, f"launcher.setup={typed}"])
    (stored := tmp_path / "config.yaml").write_text(to_yaml(settings))
    assert "${" in settings.launcher.setup[0]
    assert read_settings(stored) == resolve([f"recipe={stored}"]) == settings
