"""What an environment, a judge, a coder or a tool of your own is written against."""

from faraday.coder.protocol import Coder
from faraday.envs.base import Env
from faraday.errors import FaradayError
from faraday.gateway.door import Door
from faraday.judge.protocol import Judge
from faraday.judge.sitting import Sitting
from faraday.records.episode import Message, Reply
from faraday.records.rollout import Submission
from faraday.records.task import Task
from faraday.records.verdict import Scores, Verdict
from faraday.rollout.scenario import SandboxScenario, Scenario
from faraday.rollout.tool_schemas import Tool
from faraday.sandbox import Sandbox, ToolError

__all__ = [
    "Coder",
    "Door",
    "Env",
    "FaradayError",
    "Judge",
    "Message",
    "Reply",
    "Sandbox",
    "SandboxScenario",
    "Scenario",
    "Scores",
    "Sitting",
    "Submission",
    "Task",
    "Tool",
    "ToolError",
    "Verdict",
]
