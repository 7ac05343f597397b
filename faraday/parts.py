"""What an environment, a judge, a coder or a tool of your own is written against."""

from faraday.coder.base import Coder
from faraday.envs.base import Env
from faraday.errors import FaradayError
from faraday.gateway.door import Door
from faraday.judge.base import Judge, Sitting
from faraday.rollout.scenario import SandboxScenario, Scenario
from faraday.rollout.tools import Tool
from faraday.sandbox import Sandbox, ToolError
from faraday.store.episode import Message, Reply
from faraday.store.rollout import Submission
from faraday.store.task import Image, Resources, Task
from faraday.store.verdict import Scores, Verdict

__all__ = [
    "Coder",
    "Door",
    "Env",
    "FaradayError",
    "Image",
    "Judge",
    "Message",
    "Reply",
    "Resources",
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
