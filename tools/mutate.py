"""Mutation testing: does tests/safety/ notice each small wrong change to the gate?

    python tools/mutate.py [TEXT...]     only the mutants with one of these texts in their name

The files are those that pyproject.toml holds to full coverage. No file is changed: the tests are
loaded once, and each mutant lives in a fork, which runs the tests that reach it until one fails.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import coverage
import pytest
from _pytest.runner import runtestprotocol
from mutants import Mutant, mutants_of

ROOT = Path(__file__).resolve().parent.parent
SURVIVORS = Path("tests/safety/survivors.txt")
FORK = multiprocessing.get_context("fork")


def explained() -> dict[str, str]:
    """Each name is on a line of its own, and the next indented line is the reason."""
    reasons, names = {}, []
    for line in SURVIVORS.read_text().splitlines():
        if line.startswith(" ") and line.strip():
            reasons |= dict.fromkeys(names, line.strip())
            names = []
        elif line.strip() and not line.startswith("#"):
            names.append(line)
    return reasons


def passes(test: pytest.Item) -> bool:
    # With no next test, every fixture is torn down, and is built again from the mutated code.
    return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=None))


class Campaign:
    """A pytest plug-in that takes over once the tests are collected."""

    def __init__(self, wanted: list[str]) -> None:
        self._wanted = wanted or [""]
        self._tests: list[pytest.Item] = []
        self._cost_s: list[float] = []
        self._sources: dict[Path, str] = {}
        self._reaching: dict[Path, dict[int, set[int]]] = {}
        self._killers: list[int] = []  # the latest last
        self.succeeded = False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._tests, began_s = session.items, time.monotonic()
        if session.testsfailed or not self._survey():
            print("The tests do not pass as they are; `make coverage` says why.")
            return True
        gc.freeze()
        reasons = {name: why for name, why in explained().items() if self._is_wanted(name)}
        tried = dict(self._try_all())
        survivors = {name for name, survived in tried.items() if survived}
        unexplained, stale = survivors - reasons.keys(), reasons.keys() - survivors
        for title, names in (("Survived, with no reason", unexplained), ("Stale", stale)):
            if names:
                print(f"\n{title} in {SURVIVORS}:", *sorted(names), sep="\n")
        print(
            f"\n{len(tried)} mutants in {time.monotonic() - began_s:.0f} s: "
            f"{len(tried) - len(survivors)} killed, {len(survivors - unexplained)} explained, "
            f"{len(unexplained)} unexplained; {len(stale)} stale entries"
        )
        self.succeeded = bool(tried) and not unexplained and not stale
        return True

    def _is_wanted(self, name: str) -> bool:
        return any(text in name for text in self._wanted)

    def _survey(self) -> bool:
        """Run each test unchanged, to learn its cost and the lines that it reaches."""
        meter = coverage.Coverage(data_file=None, branch=False)
        meter.set_option("run:core", "ctrace")  # the only one that is sure to tell tests apart
        # Read now, so that they match what was imported even if someone goes on editing.
        for pattern in meter.get_option("run:include"):
            self._sources |= {path: path.read_text() for path in sorted(Path().glob(pattern))}
        with meter.collect():
            for index, test in enumerate(self._tests):
                meter.switch_context(str(index))
                began_s = time.process_time()
                if not passes(test):
                    return False
                self._cost_s.append(time.process_time() - began_s)
        for path in self._sources:
            contexts = meter.get_data().contexts_by_lineno(str(path.resolve()))
            self._reaching[path] = {line: set(map(int, by)) for line, by in contexts.items()}
        return True

    def _try_all(self) -> Iterator[tuple[str, bool]]:
        for path, source in self._sources.items():
            mutants = [each for each in mutants_of(path, source) if self._is_wanted(each.name)]
            if mutants:
                print(f"{len(mutants):4} in {path}", flush=True)
            for mutant in mutants:
                yield mutant.name, self._survives(mutant)

    def _tests_for(self, mutant: Mutant) -> list[int]:
        """Those that killed its neighbours come first, and then the quickest."""
        reaching = self._reaching[mutant.path]
        lines = mutant.lines if mutant.scope else reaching
        tests = set().union(*(reaching.get(line, ()) for line in lines))
        likely = [each for each in dict.fromkeys(reversed(self._killers)) if each in tests][:3]
        return likely + sorted(tests.difference(likely), key=self._cost_s.__getitem__)

    def _survives(self, mutant: Mutant) -> bool:
        running = FORK.RawValue("i", -1)
        child = FORK.Process(target=self._run, args=(mutant, running))
        child.start()
        child.join()
        if child.exitcode != 0:
            self._killers.append(running.value)
        return child.exitcode == 0

    def _run(self, mutant: Mutant, running) -> None:
        try:
            mutant.apply()
        except Exception:
            # A changed assignment may well raise. A function that cannot be changed was not tested.
            os._exit(0 if mutant.scope else 1)
        for running.value in self._tests_for(mutant):
            # In CPU time, so that a busy machine kills no mutant. The signal ends the process.
            signal.setitimer(signal.ITIMER_PROF, 1 + 10 * self._cost_s[running.value])
            if not passes(self._tests[running.value]):
                os._exit(1)
        os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo):
        """Describing a failure would take longer than most tests do."""
        outcome = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)


def main() -> int:
    os.chdir(ROOT)
    os.environ.update(NUMBA_DISABLE_JIT="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    warnings.simplefilter("ignore", RuntimeWarning)  # mutants divide by zero
    campaign = Campaign(sys.argv[1:])
    options = ["-qq", "--capture=no", "--assert=plain", "-pno:cacheprovider", "-pno:warnings"]
    pytest.main(["tests/safety", *options], plugins=[campaign])
    return 0 if campaign.succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
