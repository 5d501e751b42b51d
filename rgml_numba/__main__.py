"""`python -m rgml_numba` is the `rgml` command."""

import sys

from rgml_numba.cli import main

if __name__ == "__main__":
    sys.exit(main())
