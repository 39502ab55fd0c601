"""`python -m qtensor` is the command `qt-quantize`."""

import sys

from ._command import main

if __name__ == "__main__":
    sys.exit(main())
