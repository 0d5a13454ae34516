"""The `twinpilot` command starts here.

Its exit status is 0 when done, 1 if the run failed, 2 for bad input, and 130 if interrupted.
"""

import signal
import sys

from twinpilot.cache import keep_bytecode
from twinpilot.extras import explaining_dependencies
from twinpilot.processes.streams import leaving_with_one_message

INTERRUPTED = 130


def main() -> None:
    # Being told to stop is handled like Ctrl-C: children are ended and the record is closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with leaving_with_one_message(), explaining_dependencies():
            keep_bytecode()
            from twinpilot.cli.app import app  # here, to catch Ctrl-C during the imports too

            app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
