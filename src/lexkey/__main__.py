"""`python -m lexkey` is the `lexkey` command."""

import sys

from lexkey.cli import main

if __name__ == "__main__":
    sys.exit(main())
