"""python -m torch_paddle is the command torch-paddle."""

import sys

from torch_paddle._command.main import run

if __name__ == "__main__":
    sys.exit(run())
