"""Sweeps without SLURM. tests/launch has those with it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from faraday import shipped
from faraday.config.endpoints import Endpoint, Price
from faraday.gateway.account import Account
from faraday.gateway.cost_tracker import CostTracker
from faraday.gateway.failures import CapReached
from faraday.launch import driver
from faraday.store.ledger import Ledger, Spending
from faraday.store.run_folder import RunFolder
from tests.support.chat_models import save_chat_model
from tests.support.slurm import until

SWEEP = ["sweep", "recipe=stage_iv", "profile=laptop", "model.name=tiny", "train.steps=1", "run.dir=grid"]
# It stands in for `faraday train`, and fails or waits if it finds a file that says so.
TRAINER = """
import sys, time
from pathlib import Path
run = Path(sys.argv[-1].removeprefix("run.dir="))
with open("order.txt", "a") as order:
    print(run.name, file=order)
if Path(f"{run.name}.fails").exists():
    sys.exit("A warning\\nfaraday: The provider is down.")
while Path("wait").exists():
    time.sleep(0.1)
run.mkdir(parents=True, exist_ok=True)
(run / "config.yaml").write_text(Path(sys.argv[-2].removeprefix("recipe=")).read_text())
(run / "metrics.jsonl").write_text('{"step": 1, "reward/carry_forward": 0.25}\\n')
(run / "curves.png").touch()
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    save_chat_model(folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.fixture
def sweep(faraday, tiny, tmp_path, monkeypatch):
    (tmp_path / "tiny").symlink_to(tiny)
    monkeypatch.setattr(driver, "_FARADAY", ["-c", TRAINER])
    return lambda *words, code=0: faraday(*SWEEP, *words, code=code)


def order():
    return Path("order.txt").read_text().split()


def test_trials_run_in_turn_past_a_failure_and_the_same_command_finishes_the_rest(sweep, faraday):
    Path("seed_1.fails").touch()
    assert "seed_1: The provider is down." in sweep("seed=0,1,2", code=1)
    runs = json.loads(faraday("sweep", "status", "grid", "--json"))["runs"]
    assert [run["state"] for run in runs] == ["finished", "failed", "finished"]
    Path("seed_1.fails").unlink()
    last = sweep("seed=3,0,1,2").splitlines()[-1]
    assert order() == ["seed_0", "seed_1", "seed_2", "seed_1", "seed_3"]
    assert last.split() == ["seed_3", "finished", "1/1", "0.250", "$0.00"]


def test_one_bad_point_stops_all_before_anything_is_written(sweep):
    refusal = sweep("train.tasks_per_step=2,99", "seed=0,1", code=1)
    assert "tasks_per_step_99-seed_0, train.tasks_per_step_99-seed_1: A step takes 99" in refusal
    assert not Path("grid").exists() and not Path("order.txt").exists()


def test_a_sweep_keeps_its_trials_and_their_learning_rule(sweep, faraday):
    sweep("seed=0,1")
    assert "also has seed_1" in sweep("seed=0,2", code=1)
    assert "can't resume with optim.lr changed" in faraday("sweep", "resume", "grid", "optim.lr=1", code=1)
    assert "holds files but no sweep" in sweep("run.dir=grid/runs", code=1)
    assert "is not a sweep" in faraday("sweep", "status", "grid/runs", code=1)
    assert "0 of the 2 runs" in faraday("compare", "grid", code=1)


def test_a_sweep_that_was_moved_resumes_in_its_new_place(sweep, faraday):
    Path("seed_1.fails").touch()
    sweep("seed=0,1", code=1)
    Path("seed_1.fails").unlink(), Path("grid").rename("moved")
    faraday("sweep", "resume", "moved")
    assert RunFolder(Path("moved/runs/seed_1")).metrics() and not Path("grid").exists()


async def test_one_cap_covers_all_its_runs_and_evaluations(sweep, faraday, tmp_path):
    Path("seed_1.fails").touch()
    sweep("seed=0,1", "run.max_usd=10", code=1)
    for folder in ("runs/seed_0", "runs/seed_1", "evaluations/seed_0@test-1"):
        Ledger(tmp_path / "grid" / folder / "ledger").add("", "coder", "m", Spending(1, usd=4.0))
    costs = CostTracker(Ledger(tmp_path / "grid/runs/seed_1/ledger"), 10)
    account = Account(Endpoint("coder", "openai", "", "m", price=Price(1, 1, 1)), "")
    with pytest.raises(CapReached, match=r"The sweep has spent \$12\.00"):
        await costs.begin(account, request=None, on_wait=None)
    Path("seed_1.fails").unlink()
    assert "The sweep has spent $12.00" in faraday("sweep", "resume", "grid", code=1)
    table = faraday("sweep", "resume", "grid", "run.max_usd=20").splitlines()
    assert table[-2].endswith("$8.00") and table[-1].endswith("$4.00")


def test_a_file_that_happens_to_be_named_like_a_sweeps_pools_no_caps(tmp_path):
    (tmp_path / "sweep.json").write_text('{"method": "bayes"}')
    assert Ledger(tmp_path / "runs/mine/ledger").sweep is None


def test_cancel_ends_a_local_sweep_and_its_point(sweep, faraday, tmp_path):
    Path("wait").touch()
    program = f"import sys, faraday.cli, faraday.launch.driver as d; d._FARADAY = ['-c', {TRAINER!r}]"
    argv = [sys.executable, "-c", f"{program}; sys.exit(faraday.cli.main())", *SWEEP, "seed=0,1"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as runner:
        until(lambda: Path("order.txt").exists() and order(), 120)
        assert "Cancelled" in faraday("sweep", "cancel", "grid")
    assert (runner.returncode, order()) == (130, ["seed_0"])
    assert "Nothing of this sweep" in faraday("sweep", "cancel", "grid")


def test_a_dry_run_prints_the_script_with_no_slurm_and_writes_nothing(faraday):
    site = ["launcher.partition=gpu", "launcher.account=my lab", "launcher.time=2-0", "launcher.gpus=h200:8"]
    extra = "launcher.directives=['#SBATCH --qos high', --mem=1T]"
    script = faraday("sweep", "recipe=stage_iii,stage_iv", "launcher=slurm", *site, extra, "--dry-run")
    options = {line.removeprefix("#SBATCH ") for line in script.splitlines() if line.startswith("#SBATCH")}
    assert options >= {
        "--partition=gpu",
        "--account='my lab'",
        "--time=2-0",
        "--gres=gpu:h200:8",
        "--nodes=10",
    }
    assert options >= {"--array=0-1%4", "--qos=high", "--mem=1T", "--exclusive", "--signal=B:USR1@240"}
    assert "--mem=0" not in options and not list(Path().iterdir())


def test_a_template_of_ones_own_is_used_and_must_keep_the_directives(sweep):
    shipped_text = (shipped.ROOT / "slurm/job.sbatch.jinja").read_text()
    own = shipped_text.replace("set -e", "echo {{ launcher.time }} ${#PATH}")
    Path("own.j2").write_text(own, encoding="utf-8-sig", newline="\r\n")
    script = sweep("launcher=slurm", "launcher.template=own.j2", "--dry-run")
    assert script.startswith("#!") and "echo 1:00:00 ${#PATH}\n" in script and "\r" not in script
    Path("own.j2").write_text(shipped_text.replace("\n", "\nmodule load cuda\n", 1))
    assert "before any command" in sweep("launcher=slurm", "launcher.template=own.j2", "--dry-run", code=1)
    Path("own.j2").write_text("{{ comand }}")
    assert "'comand' is undefined" in sweep("launcher=slurm", "launcher.template=own.j2", "--dry-run", code=1)


def test_slurm_is_never_swapped_for_this_machine(sweep, faraday, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert "no sbatch on this machine" in sweep("launcher=slurm", code=1)
    assert "faraday sweep" in faraday("train", "recipe=stage_iv", "launcher=slurm", code=1)


def test_a_job_with_too_few_gpus_or_no_image_is_refused_on_the_login_node(sweep, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    words = ["launcher=slurm", "model.device=cuda", "sandbox=apptainer", "sandbox.image=none.sif"]
    refusal = sweep(*words, code=1)
    assert "The models need 1 whole GPU," in refusal and "faraday prefetch" in refusal


def test_prefetch_leaves_what_a_job_needs_with_no_network(faraday, tmp_path):
    faraday("prefetch", "recipe=stage_iii,stage_iv", "profile=laptop")
    check = "from faraday.config.resolve import resolve; from faraday.session.models import fetch_model"
    check += "; print(*fetch_model(resolve(['recipe=stage_iv', 'profile=laptop'])).iterdir())"
    offline = subprocess.run(
        ["env", "HF_HUB_OFFLINE=1", sys.executable, "-c", check], capture_output=True, text=True, check=True
    )
    assert "model.safetensors" in offline.stdout
