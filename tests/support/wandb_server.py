"""As much of W&B's service as its SDK needs for a run, on loopback."""

import gzip
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

KEY = "0" * 40


@dataclass
class Remote:
    facts: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    exit_codes: list = field(default_factory=list)

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.facts["config"]).items()}


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.files, self.bodies, self.is_refusing = defaultdict(Remote), {}, [], False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def graphql(self, query, variables):
        project = {"name": variables.get("project") or "p", "entity": {"name": "team"}}
        match re.search(r"(?:query|mutation) (\w+)", query)[1]:
            case "Viewer" | "GetViewer":
                return {"viewer": {"id": "1", "entity": "team", "username": "u", "teams": {"edges": []}}}
            case "RunResumeStatus":
                return {"model": {"bucket": self._resumed(variables["name"]), **project}}
            case "UpsertBucket":
                name = variables.get("name") or variables["id"]
                self.runs[name].facts |= {key: value for key, value in variables.items() if value is not None}
                return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
            case "CreateRunFiles":
                files = [{"name": name, "uploadUrl": f"{self.url}/{name}"} for name in variables["files"]]
                return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
            case "CreateArtifact":  # as if it were there already
                artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
            case "ArtifactType":
                return {"project": None}
            case "ClientIDMapping":
                return {"clientIDMapping": {"serverID": "1"}}
        return {}

    def stream(self, name, sent):
        if chunk := sent.get("files", {}).get("wandb-history.jsonl"):
            self.runs[name].history[chunk["offset"] :] = map(json.loads, chunk["content"])
        if sent.get("complete"):
            self.runs[name].exit_codes.append(sent["exitcode"])
        return {}

    def _resumed(self, name):
        if not (run := self.runs.get(name)):
            return None
        counts = {"historyLineCount": len(run.history), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]), "eventsTail": "[]"}
        rest = {"summaryMetrics": "{}", "config": "{}", "tags": [], "wandbConfig": '{"t": 1}'}
        return {"id": name, "name": name} | counts | tails | rest


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.files[unquote(self.path[1:])] = self._body()
        self._answer({})

    def do_POST(self):
        sent = json.loads(self._body())
        if self.server.is_refusing:
            self._answer({"errors": [{"message": "permission denied"}]}, 403)
        elif self.path == "/graphql":
            self._answer({"data": self.server.graphql(sent["query"], sent.get("variables") or {})})
        else:
            self._answer(self.server.stream(self.path.split("/")[-2], sent))

    def log_message(self, *words):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        return self.server.bodies[-1]

    def _answer(self, fields, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(fields).encode())
