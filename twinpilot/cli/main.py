"""Entry point. Exit status: 0 done, 1 the run failed, 2 bad input, 130 interrupted."""

import signal
import sys

from twinpilot.cache import keep_bytecode
from twinpilot.cli.streams import guarded_streams
from twinpilot.extras import explaining_dependencies, require
from twinpilot.runtime.errors import FAILED, AlreadyReportedError, InputError, RunError, exit_status

INTERRUPTED = 130


def main() -> None:
    # Being told to stop is handled like Ctrl-C: children are ended and the record is closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with guarded_streams():
        try:
            keep_bytecode()
            with explaining_dependencies():
                require("twinpilot.cli.app").app()  # here, to catch Ctrl-C during the imports too
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except (InputError, RunError) as error:
            if not isinstance(error, AlreadyReportedError):
                print(f"error: {error}", file=sys.stderr)
            sys.exit(exit_status(error))
        except OSError as error:  # such as a temporary file on a full disk
            print(f"error: {error}", file=sys.stderr)
            sys.exit(FAILED)
