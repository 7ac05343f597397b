"""`python -m faraday.sweep`, which is `faraday sweep`."""

import sys

from faraday.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
