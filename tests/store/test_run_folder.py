import pytest

from faraday.errors import FaradayError
from faraday.store.episode import Ending, EpisodeLog
from faraday.store.files import atomic_folder
from faraday.store.run_folder import RunFolder
from tests.support.records import sampled_turn


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(RuntimeError), atomic_folder(tmp_path / "step") as draft:
        (draft / "half").touch()
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_without_its_line_is_discarded(tmp_path):
    run = RunFolder(tmp_path)
    run.finish_step({"step": 1})
    for step in (1, 2):
        run.checkpoint(step).mkdir(parents=True)
    run.discard_unfinished_step()
    assert (run.checkpoint(1).exists(), run.checkpoint(2).exists()) == (True, False)


def test_lost_metrics_never_cost_a_checkpoint(tmp_path):
    run = RunFolder(tmp_path)
    for step in (1, 2):
        run.checkpoint(step).mkdir(parents=True)
    with pytest.raises(FaradayError, match="went further"):
        run.discard_unfinished_step()
    assert run.checkpoint(1).exists()


def test_rollouts_of_weights_that_were_rolled_back_are_never_reused(tmp_path):
    run = RunFolder(tmp_path)
    log = EpisodeLog(run.rollout("train", 5, "task", 0).episode, "task", [])
    log.add(sampled_turn(1, version=1))
    log.end(Ending.FINISHED, 1)
    with pytest.raises(FaradayError, match="init_from"):
        run.discard_unfinished_step()
    run.finish_step({"step": 1})
    run.discard_unfinished_step()


def test_a_run_has_one_writer(tmp_path):
    with RunFolder(tmp_path).claimed(), pytest.raises(FaradayError, match="Another process"):  # noqa: SIM117
        with RunFolder(tmp_path).claimed():
            pass


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(FaradayError, match="holds files but no run"), RunFolder(tmp_path).claimed():
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]
