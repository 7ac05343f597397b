"""`python -m faraday`, which is `faraday`."""

import sys

from faraday.cli import main

sys.exit(main())
