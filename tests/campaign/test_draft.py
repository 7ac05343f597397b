"""From a brief, or a task's folder, to a locked task."""

import pytest

from faraday.errors import FaradayError
from tests.support.scripted_campaign import BIBLIOGRAPHY, put, task_files

pytestmark = pytest.mark.campaign

GULLIBLE = """import pathlib, sys
pathlib.Path(sys.argv[4], "metrics.json").write_text('{"combined_score": 1}')
pathlib.Path(sys.argv[4], "correct.json").write_text('{"correct": true}')
"""


async def test_a_design_and_a_build_are_sent_back_until_they_pass(campaign, scripted_model, tmp_path):
    (brief := tmp_path / "brief.md").write_text("Predict growth.")
    parts = scripted_model.parts
    parts["critic"].insert(0, {"findings": "Vague.", "required_changes": ["Name the regions."]})
    parts["builder"] = [
        task_files() + put("references.bib", BIBLIOGRAPHY) + "mv final other",
        "mv other final",
        "true",
    ]
    parts["alignment"].insert(
        0, parts["alignment"][0] | {"data_disjoint": False, "required_changes": ["Split it."]}
    )
    await campaign.run("draft", source=brief)
    assert "Name the regions." in scripted_model.heard("designer")[1]
    _, second, third = scripted_model.heard("builder")[::2]
    assert "/workspace is not a whole task: it lacks final/evaluate.py" in second
    assert "The alignment judge: Split it." in third
    assert campaign.score("initial") == pytest.approx(0.64, abs=0.01)
    assert not (campaign.task / "references.bib").exists()
    assert not [path for path in campaign.path.rglob("*.json") if '"evaluator": "final"' in path.read_text()]

    brief.write_text("Predict something else.")
    with pytest.raises(FaradayError, match="before this one was edited"):
        campaign.request(source=brief)


async def test_a_ready_task_is_checked_with_no_key_and_can_be_fixed_in_place(campaign, task):
    sound = (task / "search/evaluate.py").read_text()
    (task / "search/evaluate.py").write_text(GULLIBLE)
    (task / "final/evaluate.py").write_text("import missing_package")
    with pytest.raises(FaradayError) as refusal:
        await campaign.run("draft", source=task)
    assert "search/evaluate.py counts as correct a program that does nothing" in str(refusal.value)
    assert "final/evaluate.py fails initial.py" in str(refusal.value) and "missing_package" in str(
        refusal.value
    )
    assert not campaign.task_lock.exists()

    (task / "search/evaluate.py").write_text(sound)
    (task / "final/evaluate.py").write_text(sound.replace("101", "303"))
    await campaign.run("draft", source=task)
    assert campaign.task_lock.exists()
