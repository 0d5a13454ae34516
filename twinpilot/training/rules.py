"""Learns rules from records, and keeps those that help in paired episodes on other seeds."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from twinpilot.config.building import build_domain
from twinpilot.config.loading import overridden
from twinpilot.config.scenario import Scenario
from twinpilot.config.unused_settings import refuse_unused
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.rules import named_actions
from twinpilot.records.finding import first_parts, records_of
from twinpilot.records.reader import Record
from twinpilot.run.comparison import Figures, Paired, episode_figures, side_by_side
from twinpilot.run.replay_setup import ReplaySetup
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY
from twinpilot.runtime.vehicle import LARGEST_SEED
from twinpilot.training.rules_examples import examples_in
from twinpilot.training.rules_induction import Rule, induce

BALANCES = (0.25, 0.5, 0.75, 1.0)  # each gives a list, since agreeing most is not driving best
_REPLAYED = ("policy", "domain", "gate")  # the blocks by which a record is read
_CODE = re.compile(r"\S+:[A-Za-z_][\w.-]*")
_ORIGIN = "train rules"

Rules = tuple[Rule, ...]
logger = logging.getLogger("twinpilot")


class Experience(NamedTuple):
    """Records of one domain, and the first one's scenario with neither plans nor guidance."""

    records: Sequence[Record]
    scenario: Scenario


class Learned(NamedTuple):
    """The rules that were kept, and their `figures` beside the policy's on the last `seeds`."""

    rules: Rules
    examples: int
    overruled: int
    seeds: range
    figures: dict[str, Paired]


class NothingLearnedError(InputError):
    """The records are in order, but give no rule that helps."""


def experience_of(
    paths: Sequence[Path], overrides: Mapping[str, Any], *, trusted: bool = False
) -> Experience:
    """Open the records, and refuse those whose scenario cannot try rules."""
    first = Record(first_parts(paths, lambda _: None)[0])  # `records_of` gives the warnings
    replayed = {k: v for k, v in overrides.items() if k.partition(".")[0] in _REPLAYED}
    recorded = ReplaySetup(first, replayed, logger.warning, trusted=trusted).scenario
    rest = {key: value for key, value in overrides.items() if key not in replayed}
    alone = {"planner.proposer": "none", SOURCE_KEY: None, OPTIONS_KEY: None}
    scenario = overridden(overridden(recorded, rest, "--set"), alone, _ORIGIN)
    if not trusted:
        _refuse_code(recorded, scenario, first.path)
    domain = build_domain(scenario)
    if not named_actions(domain):
        raise InputError(f"{first.path}: the domain '{domain.name}' has no named moves for a rule")
    if not scenario.simulated:
        raise InputError(
            f"{first.path}: its vehicle is real, and rules are tried in a simulator; name one, "
            "like --set vehicle=null --set vehicle.name=highway-env"
        )
    refuse_unused(guided_by(scenario, ()), unread=["record", "training"])
    return Experience(records_of(domain, paths), scenario)


def guided_by(scenario: Scenario, rules: Rules) -> Scenario:
    options = {"rules": [rule.as_settings() for rule in rules]}
    return overridden(scenario, {SOURCE_KEY: "rules", OPTIONS_KEY: options}, _ORIGIN)


def learn_rules(
    experience: Experience,
    episodes: int,
    seed: int | None = None,
    on_episode: Callable[[], None] = lambda: None,
) -> Learned:
    """Choose rules on `episodes` seeds, and test the choice on as many more.

    The seeds begin at `seed`, or else after the records' own.
    """
    records, scenario = experience
    seed, domain = _first_seed(records, seed, 2 * episodes), build_domain(scenario)
    examples = examples_in(records, scenario, domain)
    if not (overruled := sum(each.overruled for each in examples)):
        raise NothingLearnedError(
            "neither a plan nor the gate overruled the policy in these records, but for the last "
            "seconds before a crash; record where it struggles, with the gate and the planner on"
        )

    @cache
    def driven(rules: Rules, first: int) -> Figures:
        tried = guided_by(scenario, rules) if rules else scenario
        return episode_figures(tried, episodes, first, on_episode)

    names, moves = quantities_of(domain).names, list(named_actions(domain))
    lists = [induce(examples, names, moves, balance) for balance in BALANCES]
    if not any(lists):
        raise NothingLearnedError(
            f"no short rule accounts for the ticks on which the policy was overruled ({overruled} "
            f"of {len(examples)}); record more episodes in which it struggles"
        )
    rules = chosen(lists, lambda rules: _score(driven(rules, seed)))
    seeds = range(seed + episodes, seed + 2 * episodes)
    if not rules:
        raise NothingLearnedError(
            f"no rule helps: on seeds {seed} to {seeds.start - 1} the policy does as well alone; "
            "record more episodes with the planner on, or raise pilot.guidance.strength"
        )
    figures = side_by_side(driven((), seeds.start), driven(rules, seeds.start))
    if not helps(figures):
        raise NothingLearnedError(
            f"no rule helps beyond chance: with the best, {outcome(figures, seeds)}; "
            "record more episodes with the planner on, or raise --episodes"
        )
    return Learned(rules, len(examples), overruled, seeds, figures)


def chosen(lists: Sequence[Rules], score: Callable[[Rules], tuple[float, float]]) -> Rules:
    """Take the best list, or none, and drop each rule that it does as well without."""
    best = max([(), *lists], key=score)
    for rule in best:
        without = tuple(each for each in best if each != rule)
        best = max([without, best], key=score)
    return best


def helps(figures: Mapping[str, Paired]) -> bool:
    """Tell whether the return rises by more than its interval, with no more crashes."""
    gain = figures["return"]
    return figures["crash"].difference <= 0 and gain.difference > (gain.interval or 0.0)


def outcome(figures: Mapping[str, Paired], seeds: range) -> str:
    earned, crash, count = figures["return"], figures["crash"], len(seeds)
    return (
        f"on seeds {seeds[0]} to {seeds[-1]} the return goes from {earned.old:.2f} to "
        f"{earned.new:.2f} ({earned.difference:+.2f} ± {earned.interval or 0:.2f}), "
        f"and crashes from {crash.old * count:.0f} to {crash.new * count:.0f}"
    )


def _score(figures: Figures) -> tuple[float, float]:
    """No gain in return makes up for a crash."""
    return -float(figures["crash"].sum()), float(figures["return"].mean())


def _first_seed(records: Sequence[Record], wanted: int | None, count: int) -> int:
    used = {record.path: _seeds_of(record) for record in records}
    first = max(seeds.stop for seeds in used.values()) if wanted is None else wanted
    if first + count - 1 > LARGEST_SEED:
        raise InputError(f"there are not {count} seeds from {first} on; give a lower --seed")
    for path, seeds in used.items():
        if first < seeds.stop and seeds.start < first + count:
            raise InputError(
                f"--seed {first}: rules are tried on {count} seeds that no record has, and "
                f"{path} has {seeds.start} to {seeds.stop - 1}"
            )
    return first


def _seeds_of(record: Record) -> range:
    seed, episodes = record.header.get("seed"), record.header.get("episodes")
    first = seed if isinstance(seed, int) else 0
    return range(first, first + (episodes if isinstance(episodes, int) else 1))


def _refuse_code(recorded: Scenario, wanted: Scenario, path: Path) -> None:
    """Refuse a `module:name` in the blocks that a trial builds, and a replay does not."""
    blocks = {"vehicle", "sim", "mission"}
    old, new = (set(_texts(e.settings.model_dump(include=blocks))) for e in (recorded, wanted))
    for name in sorted(filter(_CODE.fullmatch, old & new)):
        raise InputError(
            f"{path}: trying rules would import and run {name!r:.200}, which the record names; "
            "add --trust if you know that code"
        )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
