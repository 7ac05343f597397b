"""The judge that the settings name."""

from faraday.config.settings import Settings
from faraday.config.user_code import load_part
from faraday.envs.replication.judges.agent.judge import BaselineJudge, RubricJudge
from faraday.envs.replication.judges.evidence.judge import EvidenceJudge
from faraday.envs.replication.judges.single import SingleCallJudge
from faraday.judge.base import Judge


def choose_judge(settings: Settings) -> Judge:
    match settings.judge.name:
        case "rubric":
            return RubricJudge(settings)
        case "baseline":
            return BaselineJudge(settings)
        case "single":
            return SingleCallJudge(settings)
        case "evidence":
            return EvidenceJudge(settings)
        case part:
            return load_part(part, Judge)(settings)  # type: ignore[type-abstract]
