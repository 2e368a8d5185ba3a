"""Starts the `railmask` binary, which has to stay in one folder with its libraries."""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> None:
    binary = str(Path(__file__).parent / "program" / "railmask")
    if sys.platform == "win32":
        # Windows cannot replace a process. Ctrl-C reaches both, and is the binary's to handle.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([binary, *sys.argv[1:]]))
    os.execv(binary, [binary, *sys.argv[1:]])
