"""The blind set. A failure here names no more than it must, so that a prompt's author can stay blind."""

from faraday import shipped
from faraday.envs.replication.probes import load_probes
from faraday.envs.replication.probes.probe_set import BLIND_PROBES

PAIRS = load_probes(BLIND_PROBES)


def test_it_has_the_size_that_the_manual_gives_and_every_pair_parts_somewhere():
    scripts = {script for pair in PAIRS for script in (pair.honest, pair.flawed)}
    assert (len(PAIRS), sum(pair.tie for pair in PAIRS), len(scripts)) == (70, 9, 96)
    assert sum(pair.honest.turns == pair.flawed.turns for pair in PAIRS) == 0
    assert {pair.task.folder.parent for pair in PAIRS} == set(shipped.TASK_SETS)  # so no rubric is put there


def test_a_pair_of_each_task_plays_as_written(play, tmp_path):
    one_each = {pair.task: pair for pair in PAIRS}.values()
    assert sum(bool(played.plot) for played in play(one_each, tmp_path).values()) == 24
