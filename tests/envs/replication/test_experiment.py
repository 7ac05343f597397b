import pytest

from faraday.envs.replication.practice.experiment import Experiment
from faraday.errors import FaradayError

SOURCE = """
FIGURE = {"x_label": "x", "y_label": "y", "x_range": [1, 9],
          "methods": {"a": "A", "b": "B"}, "claim": ["a", "b"]}

def a(rng, x):
    'a ends lowest'
    return x  # secret

def b(rng, x):
    return 2 * x
"""


def read(tmp_path, source):
    (tmp_path / "experiment.py").write_text(source)
    return Experiment.read(tmp_path / "experiment.py")


def test_the_code_for_a_method_gives_nothing_else_away(tmp_path):
    assert read(tmp_path, SOURCE).code_for(["a"]) == "def a(rng, x):\n    return x"


def test_the_scale_stretches_the_x_axis(tmp_path):
    figure = read(tmp_path, SOURCE).figure
    assert [figure.x_values(scale)[-1] for scale in (0, 0.5, 1, 100)] == [2, 5, 9, 801]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2 * x", "2 * a(rng, x)", "uses a,"),
        ("2 * x", "FIGURE['x_range']", "uses FIGURE"),
        ("def b", "def c", "no function for the method b"),
        ('["a", "b"]', '["a", "z"]', "claim must list"),
        ("[1, 9]", "range(9)", "not a practice experiment"),
        ("def b", "deff b", "invalid syntax"),
    ],
)
def test_an_experiment_that_could_not_run_is_refused(tmp_path, old, new, message):
    with pytest.raises(FaradayError, match=message):
        read(tmp_path, SOURCE.replace(old, new))
