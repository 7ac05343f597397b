"""A package index on loopback that holds one small package."""

import io
import os
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WHEEL = "greeting-1.0-py3-none-any.whl"


def wheel(name="greeting", version="1.0", *, says="hello", needs=(), files=()):
    """A wheel's file name and content. Its module's `main` prints, and so does a script: `greet`, say."""
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {other}\n" for other in needs)
    files = {
        f"{name}.py": f"def main(): print({says!r})\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name[:5]} = {name}:main\n",
        **dict(files),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", content.getvalue()


def offer_wheels(monkeypatch, parent, *wheels):
    """Make these the only packages that the host's pip can find. Returns their folder."""
    (folder := parent / "wheels").mkdir()
    for name, content in wheels:
        (folder / name).write_bytes(content)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


class Index(BaseHTTPRequestHandler):
    """It answers a request meant for a proxy in the same way."""

    def do_GET(self):
        body = wheel()[1] if self.path.endswith(WHEEL) else f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def index_on_loopback():
    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Index))
