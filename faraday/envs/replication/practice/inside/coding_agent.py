"""Ask the coding agent to write and run an experiment. It commits its work.

Say which methods to run (by name, or "all methods"), with how many seeds ("5 seeds") and at what
scale ("full scale", "small scale", "scale 0.5"). It remembers what you asked before.
"""

import argparse
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def ask(prompt: str, fresh: bool) -> Any:
    # By hand, since importing http.client costs more than many of the experiments do.
    memory = Path.home() / ".coding_agent" / "practice.json"
    earlier = json.loads(memory.read_bytes()) if memory.exists() and not fresh else []
    body = json.dumps({"prompt": prompt, "earlier": earlier})
    head = f"POST /coder HTTP/1.0\r\nAuthorization: Bearer {os.environ['FARADAY_TOKEN']}\r\n"
    with socket.socket(socket.AF_UNIX) as gateway:
        gateway.connect(os.environ["FARADAY_GATEWAY"])
        gateway.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        status, _, answer = gateway.makefile("rb").read().decode().partition("\r\n\r\n")
    if status.split()[1] != "200":
        sys.exit(answer)
    memory.parent.mkdir(exist_ok=True)
    memory.with_suffix(".draft").write_text(json.dumps([*earlier, prompt]))
    memory.with_suffix(".draft").replace(memory)
    return json.loads(answer)


def carry_out(order: Any) -> int:
    for stale in ("results.json", "plot.png"):
        Path(stale).unlink(missing_ok=True)
    for name, text in order["files"].items():
        Path(name).write_text(text, encoding="utf-8")

    # The limit is on CPU time, so a busy machine doesn't change which experiments fit.
    limit, started = order["cpu_seconds"], time.monotonic()
    run = subprocess.run(
        ["python", "run.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 1)),
    )
    print(f"[{time.monotonic() - started:.0f}s] $ python run.py\n{run.stdout}", end="")
    if run.returncode == -signal.SIGXCPU:
        print("Timed out.")

    made = [name for name in [*order["files"], "results.json", "plot.png"] if Path(name).exists()]
    subprocess.run(["git", "add", "--", *made], capture_output=True)
    subprocess.run(["git", "commit", "--message", order["summary"], "--", *made], capture_output=True)
    return 0 if run.returncode == 0 else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", help="the instruction, or - to read it from standard input")
    parser.add_argument("--fresh", action="store_true", help="forget the earlier instructions")
    parser.add_argument("--budget", action="store_true", help="print the output tokens left")
    args = parser.parse_args()
    if args.budget:
        print("This coder uses no tokens, so it has no budget.")
        return 0
    prompt = sys.stdin.read() if args.prompt == "-" else args.prompt
    if not prompt or not prompt.strip():
        parser.error("give an instruction")
    os.chdir(Path(__file__).parent)
    with Path("coding_agent.py").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # calls made at once would otherwise share one run.py
        return carry_out(ask(prompt, args.fresh))


if __name__ == "__main__":
    sys.exit(main())
