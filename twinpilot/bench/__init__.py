"""The benchmark suites. Each gives rows of figures, and timings come as ratios within one run.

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
PARALLEL = {
    "proposers": "planners:proposers",
    "guidance": "guidance:guidance",
    "preferences": "preferences:preferences",
    "lake-rivals": "lake:rivals",
    "missions": "missions:missions",
    "programs": "programs:programs",
    "predictor": "predictor:predictor",
    "predictor-paired": "predictor:paired",
    "pedestrians": "crowds:pedestrians",
    "alone-pedestrians": "gate_alone:pedestrians",
    "alone-barn": "gate_alone:barn",
    "vetoes": "predictor:vetoes",
    "unavoidable": "unavoidable:unavoidable",
    "faults": "faults:faults",
    "sparse": "training:sparse",
    "crashes": "training:crashes",
    "deployment": "training:deployment",
    "reward": "reward:reward",
    "subgoals": "training:subgoals",
}
# These run alone, in one piece: they take timings, or are over in moments.
SERIAL = {
    "model": "model:model_error",
    "rollouts": "speed:rollouts",
    "tick": "speed:tick",
    "planner": "planners:planner",
    "policy": "speed:policy",
    "readout": "planners:readout",
    "scaling": "scaling:scaling",
    "startup": "startup:startup",
    "nodes": "nodes:nodes",
    "latency": "latency:latency",
    "image-soak": "latency:image_soak",
    "load": "latency:load",
    "routes": "planners:routes",
    "scan": "speed:scan",
    "crowd-tick": "crowds:crowd_tick",
    "instructions": "instructions:instructions",
    "preference-tick": "preferences:preference_tick",
    "preference-words": "preference_words:preference_words",
    "soak": "records:soak",
    "records": "records:records",
}
SUITES = (*FILES, *PARALLEL, *SERIAL)
# The suites whose `--episodes` has another default, and what it counts in each.
OWN_EPISODES = {
    "faults": 13,  # for each fault and vehicle
    "programs": 100,  # that are driven, and twice as many with a plant
    "vetoes": 500,
    "alone-barn": 50,
    "guidance": 40,
    "preferences": 10,
    "preference-tick": 10,
    "predictor-paired": 100,
    "unavoidable": 100,
    "image-soak": 10,  # minutes
    "crowd-tick": 20,  # rounds
    **dict.fromkeys(("sparse", "crashes", "deployment", "reward", "subgoals"), 5),  # training seeds
    **dict.fromkeys(("latency", "load"), 10),  # rounds, which give `load` five minutes of load
}


class Options(NamedTuple):
    """What a suite is run with. Its results go in `folder`. With no `workers`, jobs run here."""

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
    def work_folder(self) -> Path:
        """The folder for records and models that a suite overwrites, since `folder` may be `.`."""
        return self.folder.resolve() / "twinpilot-bench-files"

    def finish(self, jobs: Sequence[Job], description: str) -> list[Any]:
        """Run jobs with a progress bar, and give their results, which must be JSON, in order."""
        done = self.workers.finish(jobs) if self.workers else enumerate(job() for job in jobs)
        results = dict(self.progress.track(done, len(jobs), description=description))
        return [results[index] for index in range(len(jobs))]
