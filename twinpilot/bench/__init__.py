"""Benchmark suites. Each gives rows of figures; timings come as ratios within one run.

A suite that only crosses variants of a scenario is a file in suites/, as a user's is. The rest are
functions from `Options` to `Rows`, named here by module and function, and imported when they run.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.progress import Progress

if TYPE_CHECKING:
    from twinpilot.workers.jobs import Job, Workers

Rows = list[dict[str, Any]]

EPISODES = 200  # unless a suite has its own
MOST_EPISODES = 200_000  # in a whole suite
FIRST_SEED = 1_000_000  # nothing that ships was trained or tuned from here on

FILES = {file.stem: file for file in sorted(Path(__file__).with_name("suites").glob("*.yaml"))}
# These hand their work out as jobs, so they use every core or a cluster, and resume.
SPREAD = {
    "proposers": "proposers:proposers",
    "guidance": "guidance:guidance",
    "lake-rivals": "lake:rivals",
    "missions": "missions:missions",
    "predictor": "predictor:predictor",
    "vetoes": "vetoes:vetoes",
    "faults": "faults:faults",
    "sparse": "teaching:sparse",
    "crashes": "teaching:crashes",
    "deployment": "deployment:deployment",
    "reward": "reward:reward",
    "subgoals": "subgoals:subgoals",
}
# These run alone, in one piece: they take timings, or are over in moments.
SOLITARY = {
    "model": "model:model_error",
    "rollouts": "speed:rollouts",
    "tick": "speed:tick",
    "planner": "speed:planner",
    "policy": "policy:policy",
    "readout": "readout:readout",
    "scaling": "scaling:scaling",
    "startup": "startup:startup",
    "nodes": "nodes:nodes",
    "latency": "latency:latency",
    "load": "load:load",
    "routes": "navigation:routes",
    "scan": "navigation:scan",
    "instructions": "instructions:instructions",
    "soak": "records:soak",
    "records": "records:records",
}
SUITES = (*FILES, *SPREAD, *SOLITARY)


class Options(NamedTuple):
    """`folder` is for the suite's files. With no `workers`, jobs run in this process."""

    episodes: int
    seed: int
    overrides: dict[str, Any]
    progress: Progress
    folder: Path = Path()
    workers: Workers | None = None

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)

    @property
    def made(self) -> Path:
        """For records and models, which a suite deletes and overwrites. `folder` may be `.`."""
        return self.folder.resolve() / "twinpilot-bench-files"

    def finish(self, jobs: Sequence[Job], description: str) -> list[Any]:
        """Their results in order, which have to be JSON, with a progress bar."""
        done = self.workers.finish(jobs) if self.workers else enumerate(job() for job in jobs)
        results = dict(self.progress.track(done, len(jobs), description=description))
        return [results[index] for index in range(len(jobs))]
