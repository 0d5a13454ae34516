"""Entry point. Exit status: 0 done, 1 the run failed, 2 bad input, 130 interrupted."""

import signal
import sys

from twinpilot.cache import keep_bytecode
from twinpilot.runtime.errors import AlreadyReportedError, InputError, RunError, exit_status

INTERRUPTED = 130


def main() -> None:
    # Being told to stop is handled like Ctrl-C: children are ended and the record is closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        keep_bytecode()
        from twinpilot.cli.app import app  # here, so that Ctrl-C during the imports is caught too

        app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (InputError, RunError) as error:
        if not isinstance(error, AlreadyReportedError):
            print(f"error: {error}", file=sys.stderr)
        sys.exit(exit_status(error))
