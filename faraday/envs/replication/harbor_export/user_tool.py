"""One call of a sandbox's tool, in a process that first gives up root. Its argument is the request."""

import json
import os
import sys
from typing import Any

# All of them now, since the user can't read Faraday's code. `archive` needs `git_history`.
from faraday.sandbox.guest import archive, files, git_history  # noqa: F401
from faraday.sandbox.guest.privileges import confine_command, confine_guest
from faraday.sandbox.guest.wire import MACHINE_ERRORS, WORKSPACE, Refusal, explain, frame
from faraday.sandbox.guest.workspace import Workspace


def _file_tool(tool: str, arguments: dict[str, Any], data: bytes) -> tuple[object, bytes]:
    match tool:
        case "read_bytes":
            content = files.read_bytes(**arguments, workspace=Workspace([]))
            return content is not None, content or b""
        case "archive":
            return archive.pack(Workspace([]), **arguments)
        case "write_files":
            files.write_files(**arguments, data=data)
        case "unpack":
            archive.unpack(Workspace([]), data, **arguments)
        case _:
            raise NotImplementedError(tool)
    return None, b""


def main(request: dict[str, Any]) -> None:
    confine_guest([request["uid"]] * 2, request["file_bytes"])
    confine_command(request["processes"])
    os.chdir(WORKSPACE)
    os.environ.clear()
    os.environ.update(request["env"])
    if request["tool"] == "run":
        os.execv("/bin/bash", ["bash", "-c", request["arguments"]["command"]])
    try:
        value, data = _file_tool(request["tool"], request["arguments"], sys.stdin.buffer.read())
        sys.stdout.buffer.write(frame({"value": value}, data))
    except (Refusal, OSError, ValueError, OverflowError, RecursionError) as error:
        if isinstance(error, OSError) and error.errno in MACHINE_ERRORS:
            raise
        sys.stdout.buffer.write(frame({"error": explain(error)}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
