"""Give the coding agent an instruction. It prints its steps, with the time of each."""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def ask(prompt: str) -> Any:
    body = json.dumps({"prompt": prompt})
    head = f"POST /coder HTTP/1.0\r\nAuthorization: Bearer {os.environ['FARADAY_TOKEN']}\r\n"
    with socket.socket(socket.AF_UNIX) as gateway:
        gateway.connect(os.environ["FARADAY_GATEWAY"])
        gateway.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        status, _, answer = gateway.makefile("rb").read().decode().partition("\r\n\r\n")
    return json.loads(answer) if status.split()[1] == "200" else sys.exit(answer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", help="the instruction")
    started, answer = time.monotonic(), ask(parser.parse_args().prompt)

    def show(text: str) -> None:
        print(f"[{time.monotonic() - started:.1f}s] {text}", flush=True)

    for name, text in answer["files"].items():
        path = Path(name)
        show(f"{'Updated' if path.exists() else 'Added'} {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    for command in answer["commands"]:
        show(f"$ {command}")
        if status := subprocess.run(["bash", "-c", command]).returncode:
            return status
    show(answer["message"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
