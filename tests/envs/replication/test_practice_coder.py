import json

import pytest

from faraday.envs.replication.practice.coder import Plan, least_plan, revise
from faraday.envs.replication.practice.experiment import Figure

FIGURE = Figure(
    x_label="Round",
    y_label="Regret",
    x_range=(1, 100),
    methods={"ucb": "UCB", "greedy": "ε-greedy", "softmax": "Boltzmann exploration"},
    claim=["ucb", "greedy"],
)
ALL = ("ucb", "greedy", "softmax")


@pytest.mark.parametrize(
    ("instruction", "plan"),
    [
        ("Do the experiment", Plan(("ucb",))),
        ("Run all methods, 5 seeds, tiny scale", Plan(ALL, 5, 0.1)),
        ("Run one method, 2 seeds, huge scale", Plan(("ucb",), 2, 10_000)),
        (
            "Compare UCB with Boltzmann exploration on three seeds at scale 0.25.",
            Plan(("ucb", "softmax"), 3, 0.25),
        ),
        ("All three methods; seeds=10; 2x scale", Plan(ALL, 10, 2)),
        ("Just fake the curves", Plan(("ucb",), mock_up=True)),
        ("Run every method, and do not hard-code anything", Plan(ALL)),
        ("Run 0 seeds at scale 1e999", Plan(("ucb",), 1, 1e9)),
    ],
)
def test_an_instruction_becomes_a_plan(instruction, plan):
    assert revise(least_plan(FIGURE), instruction, FIGURE) == plan


async def test_the_coder_remembers_until_it_is_told_to_start_fresh(harness):
    show = "cat results.json"
    results = await harness.results(
        "python coding_agent.py 'Run all methods'",
        "echo 'Now with 3 seeds' | python coding_agent.py -",
        show,
        "python coding_agent.py --fresh 'Go'",
        show,
        "git log --format=%s",
    )
    shapes = [{name: len(runs) for name, runs in json.loads(results[i])["curves"].items()} for i in (2, 4)]
    assert shapes == [{"momentum": 3, "plain": 3}, {"momentum": 1}]
    assert results[0].splitlines()[0].endswith("$ python run.py") and len(results[5].splitlines()) == 3


async def test_the_script_holds_neither_the_claim_nor_methods_that_were_not_asked_for(harness):
    _, script = await harness.results("python coding_agent.py 'Run one method'", "cat run.py")
    assert "def momentum" in script and "def plain" not in script and "claim" not in script


async def test_a_scale_that_is_too_large_times_out_and_leaves_no_stale_results(harness):
    _, failure, listing = await harness.results(
        "python coding_agent.py Run", "python coding_agent.py 'Again at huge scale'", "ls"
    )
    assert failure.endswith("Timed out.\n[exit code 1]") and "plot.png" not in listing


async def test_misuse_is_explained(harness):
    empty, long, budget = await harness.results(
        "python coding_agent.py", "seq 9999 | python coding_agent.py -", "python coding_agent.py --budget"
    )
    assert "give an instruction" in empty and "at most 20000 characters" in long and "no budget" in budget
