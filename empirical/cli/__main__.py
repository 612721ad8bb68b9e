"""`python -m empirical.cli` is `tbounds`."""

import sys

from empirical.cli import main

if __name__ == "__main__":
    sys.exit(main())
