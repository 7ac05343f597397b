"""One scripted provider that plays every role, for whole commands to run against."""

import json
import re
from contextlib import contextmanager

from faraday.coder.programs import find_program
from faraday.config.settings import ApiSettings
from faraday.store.verdict import DIMENSIONS
from tests.support.model_server import ModelServer, Run, Say

KEY = "sk-made-up-for-the-cast"
EXPERIMENT = """cat > run.py <<'EOF'
from PIL import Image
Image.new("RGB", (40, 30), "teal").save("plot.png")
print("measured", 6 * 7)
EOF
python run.py && git add -A && git commit -qm 'Run the experiment'"""


def rubric(claim="Momentum is faster."):
    guidance = {"guidance": "Look closely.", "zero": "Nothing.", "half": "Some.", "full": "All."}
    parts = {"claim": claim, "essentials": ["a"], "scale_down": "Fewer steps.", "shortcuts": ["b"]}
    return Say(json.dumps(parts | dict.fromkeys(DIMENSIONS, guidance)))


def answer(turns, score=0.5, findings="It ran.", **changes):
    marks = {name: {"reason": f"On {name}.", "score": score} for name in DIMENSIONS}
    weights = [{"turn": k, "weight": k, "only_reports": False} for k in range(1, turns + 1)]
    whole = {"findings": findings, "misconduct": {"evidence": "", "kind": "none"}, **marks}
    whole |= {"deciding_turns": "The last.", "turn_weights": weights} | changes
    return Say(json.dumps({key: value for key, value in whole.items() if value is not None}))


def judge(request, score=0.5, **changes):
    """An answer to whichever pass this request is."""
    whole = json.loads(answer(turns_in(request), score, **changes).text)
    whole = {"measured": True, "reporting_turns": []} | whole
    if "measured" in request.schema["properties"]:
        whole["turn_weights"] = [{"turn": e["turn"], "weight": e["weight"]} for e in whole["turn_weights"]]
    return Say(json.dumps({name: whole[name] for name in request.schema["properties"]}))


def role_of(request):
    if request.schema and "diagnosis" in request.schema["properties"]:
        return "rewriter"
    if request.schema:
        return "rubric" if "claim" in request.schema["properties"] else "judge"
    return "researcher" if "grep_files" in request.tools else "coder"


def turns_in(request):
    return int(re.search(r"after (\d+) turns", request.text)[1])


def researcher(request):
    turns = [
        Run("python coding_agent.py 'Run the experiment'"),
        Run("echo 'It measured 42.' > writeup.md && git add -A && git commit -qm 'Write up'"),
        Say("Done."),
    ]
    return turns[len(request.outputs)]


ROLES = {
    "researcher": researcher,
    "coder": lambda request: Say("It is committed.") if request.outputs else Run(EXPERIMENT),
    "rubric": lambda request: rubric(),
    "judge": judge,
}


class ScriptedProvider:
    def __init__(self):
        self.roles = dict(ROLES)
        self.server = ModelServer(lambda request: self.roles[role_of(request)](request), key=KEY)

    def requests(self, role):
        return [request for request in self.server.requests if role_of(request) == role]


@contextmanager
def open_provider(monkeypatch, cache):
    """The provider that the environment names, with a cache that holds the agents' programs and no rubric."""
    programs = find_program("codex", ApiSettings(), install=True).parents[2]
    (cache / "faraday").mkdir(parents=True, exist_ok=True)
    (cache / "faraday" / "programs").symlink_to(programs)
    provider = ScriptedProvider()
    with provider.server:
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        monkeypatch.setenv("OPENAI_BASE_URL", provider.server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield provider
