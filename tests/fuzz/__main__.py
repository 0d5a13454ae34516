"""Feeds each reader spoiled input for a bounded time: python tests/fuzz [READER...]

A reader has to give a value or its one clear error, in bounded time and memory. Anything else is a
finding, whose input is kept. The same seed gives the same inputs in the same order.
"""

import argparse
import faulthandler
import logging
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import hypothesis
from hypothesis import strategies as st
from readers import READERS

from twinpilot.runtime.codec import CodecError
from twinpilot.runtime.errors import InputError

MOST_CPU_S = 5.0  # for one input
MOST_GROWTH_MB = 500
MOST_MEMORY_BYTES = 6 << 30  # so that a finding cannot take the machine with it


class TooSlow(BaseException):
    """Not an `Exception`, which a reader might take for damage."""


class TimeIsUp(BaseException):
    pass


def _interrupt(*_):
    raise TooSlow


def _peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def attempt(read):
    """`read`, `refused`, or a finding in words; and the details."""
    before_mb = _peak_mb()
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
    try:
        read()
        outcome, details = "read", ""
    except (InputError, CodecError):
        outcome, details = "refused", ""
    except (Exception, TooSlow) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [each for each in frames if "twinpilot" in Path(each.filename).parts] or frames
        place = f"{Path(last[-1].filename).name}, {last[-1].name}"
        outcome, details = (
            f"{type(error).__name__} in {place}",
            f"line {last[-1].lineno}: {error!r:.300}",
        )
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "too much memory" if _peak_mb() - before_mb > MOST_GROWTH_MB else outcome, details


def fuzz(name, seconds, seed, kept):
    """How often each outcome came."""
    outcomes = Counter()
    folder = kept / f"{name}-latest"  # still there if the process itself is brought down
    folder.mkdir(parents=True, exist_ok=True)
    spoil = READERS[name](folder)
    end_s = time.process_time() + seconds

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=10**9,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data())
    def once(data):
        outcome, details = attempt(spoil(data.draw))
        outcomes[outcome] += 1
        if outcome not in ("read", "refused") and outcomes[outcome] == 1:
            copy = kept / f"{name}-{seed}-{outcomes.total()}"
            shutil.copytree(folder, copy, dirs_exist_ok=True)
            print(f"{copy}: {outcome}\n{details}", flush=True)
        if time.process_time() > end_s:
            raise TimeIsUp

    with suppress(TimeIsUp):
        once()
    shutil.rmtree(folder)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", help=", ".join(READERS))
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for each reader")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="the folder for findings")
    options = parser.parse_args()
    if unknown := set(options.readers) - set(READERS):
        parser.error(f"there is no reader {unknown.pop()}; choose from {', '.join(READERS)}")
    kept = (options.keep or Path(tempfile.mkdtemp(prefix="twinpilot-fuzz-"))).resolve()
    faulthandler.enable()
    logging.disable()
    signal.signal(signal.SIGPROF, _interrupt)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
    findings = 0
    for name in options.readers or READERS:
        outcomes = fuzz(name, options.seconds, options.seed, kept)
        print(f"{name}: {outcomes.total():,} inputs: {dict(outcomes)}", flush=True)
        findings += len(outcomes.keys() - {"read", "refused"})
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
