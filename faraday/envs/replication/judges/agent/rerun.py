"""Run a shell command in a separate copy of the researcher's workspace, or fetch an image from it."""

import argparse
import base64
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("command", nargs="?", help="for bash, in quotes")
    what.add_argument("--fetch", metavar="IMAGE", help="copy this image here, as fetched.png")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS")
    args = parser.parse_args()
    request = urllib.request.Request(
        os.environ["FARADAY_API"].removesuffix("/v1") + "/coder",
        json.dumps({"command": args.command or "", "fetch": args.fetch, "timeout": args.timeout}).encode(),
        {"Authorization": f"Bearer {os.environ['FARADAY_TOKEN']}"},
    )
    try:
        with urllib.request.urlopen(request) as response:
            answer = json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
    if answer["image"]:
        Path("fetched.png").write_bytes(base64.b64decode(answer["image"]))
        print(Path("fetched.png").absolute())
    print(answer["text"].strip())


if __name__ == "__main__":
    main()
