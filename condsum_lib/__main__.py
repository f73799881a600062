"""`python -m condsum_lib` is the `condsum` command."""

import sys

from condsum_lib.study.cli import main

if __name__ == "__main__":
    sys.exit(main())
