import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faraday.cluster.placement import Machine, place, place_evaluation, reserved, without_reserved
from faraday.config.resolve import resolve
from faraday.errors import FaradayError
from faraday.sandbox import Gpu
from faraday.sandbox.gpus import Card


def machine(name, whole, sliced=0):
    def card(n):
        slices = tuple(Gpu(f"MIG-{name}-{n}-{i}", "a slice", ()) for i in range(7 * (n >= whole)))
        return Card(f"GPU-{name}-{n}", "NVIDIA H200", 140, f"/dev/nvidia{n}", n < whole, False, slices)

    return Machine(64, tuple(map(card, range(whole + sliced))), address=name, node=name)


def cluster(tp=1, cp=1, replicas=1, sampler_tp=1, gpu="none", slots=320):
    words = f"""recipe=stage_iv trainer.tensor_parallel={tp} trainer.context_parallel={cp}
    sampler.replicas={replicas} sampler.tensor_parallel={sampler_tp}
    sandbox.gpu={gpu} rollout.slots={slots}"""
    return resolve(words.split())


def test_an_evaluation_needs_no_trainers_cards_and_keeps_off_those_of_a_run_that_trains(tmp_path):
    wanted, machines = cluster(tp=4), [machine("a", 6)]

    def samplers_cards(machines):
        with without_reserved(machines, tmp_path) as free:
            return [post.gpus for post in place_evaluation(wanted, free, sampling=True).models]

    with reserved(place(wanted, machines), tmp_path):
        assert samplers_cards(machines) == [("GPU-a-5",)]
        with pytest.raises(FaradayError, match="is training"):
            samplers_cards([machine("a", 5)])
        (tmp_path / "gpus.json").write_text('{"format": 2}')
        with pytest.raises(FaradayError, match="Upgrade it"):
            samplers_cards(machines)
    assert samplers_cards(machines) == [("GPU-a-0",)]
    seated = place_evaluation(cluster(tp=4, gpu="shared"), machines, sampling=False)
    assert not seated.models and seated.workers[0].slots == 6 * 7


sizes = st.sampled_from([1, 2, 4])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([4, 8]), min_size=5, max_size=8), sizes, st.integers(1, 2), sizes)
def test_no_card_is_given_twice_and_no_group_is_split(cards, tp, cp, sampler_tp):
    machines = [machine(str(n), whole) for n, whole in enumerate(cards)]
    placement = place(cluster(tp, cp, 2, sampler_tp, "shared"), machines)
    models = [uuid for post in placement.models for uuid in post.gpus]
    gpu_slots = {gpu_slot.uuid for where in placement.workers for gpu_slot in where.gpu_slots}
    assert len(set(models)) == len(models) == tp * cp + 2 * sampler_tp and not gpu_slots & set(models)
    assert all(
        len({post.machine for post in placement.trainer[i : i + tp]}) == 1 for i in range(0, tp * cp, tp)
    )
    assert all(card in post.machine.cards for post in placement.models for card in post.cards)
    assert all(0 < where.slots <= len(where.gpu_slots) for where in placement.workers)
    assert sum(where.slots for where in placement.workers) == min(320, 7 * (sum(cards) - len(models)))


def test_sandboxes_go_where_the_slices_are_and_the_trainer_stays_on_one_machine():
    machines = [machine("a", 0, sliced=8), machine("b", 4, sliced=4), machine("c", 8)]
    placement = place(cluster(4, 2, 2, 2, "mig", slots=42), machines)
    assert {post.machine.node for post in placement.trainer} == {"c"}
    assert [(where.machine.node, where.slots) for where in placement.workers] == [("a", 28), ("b", 14)]


def test_the_in_process_sampler_shares_a_lone_card_with_the_trainer():
    placement = place(resolve(["recipe=stage_iv", "sampler=in_process"]), [machine("a", 1)])
    assert [post.gpus for post in placement.models] == [("GPU-a-0",)] * 2


@pytest.mark.parametrize(
    ("layout", "cards", "message"),
    [
        (
            {"tp": 4, "cp": 2},
            [8],
            r"need 9 whole GPUs \(8 for the trainer, 1 for the sampler\), and this machine has 8",
        ),
        ({"tp": 4}, [3, 3], "must lie on one machine"),
        ({"gpu": "shared"}, [2], "no whole GPU that the models leave free"),
        ({"gpu": "mig"}, [8], "no MIG slice"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_counts(layout, cards, message):
    with pytest.raises(FaradayError, match=message):
        place(cluster(**layout), [machine(str(n), whole) for n, whole in enumerate(cards)])


@pytest.mark.parametrize(("asked", "threads"), [("", 32), ("0", 32), ("all", 32), ("4", 4), ("100", 32)])
def test_the_models_share_the_cores_up_to_omp_num_threads(monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert [post.threads for post in place(cluster(), [machine("a", 2)]).models] == [threads] * 2
