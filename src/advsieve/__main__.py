"""`python -m advsieve`, which is how torchrun starts the command."""

import sys

from advsieve.cli import main

if __name__ == "__main__":
    sys.exit(main())
