"""Chooses the topic that the base takes its commands from, and the one that a controller uses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from twinpilot.doctor.draft.lines import Line, alternatives, guess
from twinpilot.doctor.draft.sample import COMMANDS, Sample, Topic
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

# Twists also carry measured velocities, so only a topic's name can say that it is a command.
_COMMAND = re.compile(r"cmd|command|drive$|reference|teleop|setpoint")
_NOT_THE_BASES = re.compile(r"teleop|smoothed|monitored|[/_](joy|key)|_(nav|raw|out)$")
_BASES = ("cmd_vel_safe", "drive", "cmd_vel")  # as their last word, the likeliest first
_CONTROLLERS = ("cmd_vel_smoothed", "cmd_vel")


class Commands(NamedTuple):
    """Holds every topic of commands, and among them the base's and the controller's if seen."""

    topics: list[Topic]
    base: Topic | None
    controller: Topic | None

    @property
    def form(self) -> str:
        """This is the value of `vehicle.command`. The base's topic says it best."""
        for topic in filter(None, (self.base, *self.topics)):
            return COMMANDS[topic.taken_as or topic.kind]
        return "twist"


def find_commands(sample: Sample) -> Commands:
    topics = [each for each in sample.of(*COMMANDS) if _COMMAND.search(each.name)]
    bases = [
        each
        for each in topics
        if not _NOT_THE_BASES.search(each.name.removeprefix(sample.namespace))
    ]
    base = min(bases, key=_unlikeliness, default=None)
    named = (t for leaf in _CONTROLLERS for t in topics if t.leaf == leaf and t is not base)
    # A `cmd_vel` beside the base's own `cmd_vel` is a multiplexer's output, and no controller.
    return Commands(topics, base, next((t for t in named if not base or t.leaf != base.leaf), None))


def command_lines(commands: Commands, namespace: str) -> Iterator[Line]:
    topics, base, controller = commands
    ours = COMMAND_FORMS[commands.form].topic
    others = alternatives([each.name for each in topics if each not in (base, controller)])
    if base is None:
        how = "the base's was not seen; `twinpilot doctor` names it"
        yield guess("vehicle.command", commands.form, how)
        yield guess(f"vehicle.topics.{ours}", f"{namespace}/{ours}", f"{how}; {others}".strip("; "))
    else:
        yield Line("vehicle.command", commands.form)
        yield Line(f"vehicle.topics.{ours}", base.name, others)
    if controller is not None:
        yield Line("vehicle.controller", controller.name, "what the gate alone guards")


def _unlikeliness(topic: Topic) -> tuple[bool, int]:
    return not topic.taken_as, _BASES.index(topic.leaf) if topic.leaf in _BASES else len(_BASES)
