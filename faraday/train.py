"""`python -m faraday.train`, which is `faraday train`."""

import sys

from faraday.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
