"""A stand-in for the Hugging Face Hub on loopback: enough to upload one dataset, and download it as
a dataset or as a model."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

DATASET = "lab/tasks"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs, self.downloads = {}, {}, []
        self.lists_commits = True

    def commit(self, files):
        sha = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[sha], self.refs["main"], self.refs[sha] = files, sha, sha
        return sha


@contextmanager
def serve_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        address = rf"(?:/api)?(?:/datasets|/models)?/{DATASET}(?:/(\w+)/([^/]+)/?(.*))?"
        if not (match := re.fullmatch(address, path)):
            return self._reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        verb, revision, name = match.groups()
        if not (sha := hub.refs.get(revision or "main")):
            return self._reply({}, 404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[sha]
        if verb == "tree" and not hub.lists_commits:
            return self._reply({}, 404)
        if verb == "tree":
            return self._reply(
                [{"type": "file", "path": n, "size": len(c), "oid": _oid(c)} for n, c in files.items()]
            )
        if verb != "resolve":
            return self._reply({"id": DATASET, "sha": sha, "siblings": [{"rfilename": n} for n in files]})
        if name not in files:
            return self._reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        hub.downloads.append(name)
        return self._reply(files[name], 200, {"ETag": f'"{_oid(files[name])}"', "X-Repo-Commit": sha})

    do_HEAD = do_GET

    def do_POST(self):
        body, url = (
            self.rfile.read(int(self.headers["Content-Length"])),
            f"{self.server.url}/datasets/{DATASET}",
        )
        if "/preupload/" in self.path:
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return self._reply({"files": [file | plain for file in json.loads(body)["files"]]})
        if "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            sha = self.server.commit({file["path"]: base64.b64decode(file["content"]) for file in files})
            return self._reply({"commitOid": sha, "commitUrl": f"{url}/commit/{sha}"})
        return self._reply({"url": url})

    def _reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(content).hexdigest()
