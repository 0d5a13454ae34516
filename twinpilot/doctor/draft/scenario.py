"""Puts a first scenario together, and writes it if twinpilot can load it."""

from __future__ import annotations

from pathlib import Path

from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.config.marks import MARK, marked_keys
from twinpilot.config.vehicles import vehicle_context
from twinpilot.doctor.draft.body import Motion, body_line, limit_lines, stop_lines
from twinpilot.doctor.draft.commands import command_lines, find_commands
from twinpilot.doctor.draft.lines import Line, as_yaml, named
from twinpilot.doctor.draft.pose import find_robot, pose_lines
from twinpilot.doctor.draft.sample import Sample
from twinpilot.doctor.draft.sensors import find_sensors, sensor_lines
from twinpilot.doctor.draft.size import size_lines
from twinpilot.doctor.draft.timing import timing_lines
from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError

_HEADING = f"""\
# From `twinpilot init`. A value that listening cannot tell is a cautious guess, marked {MARK}.
# Put the real one in its place and delete the mark. `twinpilot doctor` lists those that are left.
"""
_BLOCKS = ("extends", "domain", "vehicle", "policy", "gate")


def draft(sample: Sample, body: str | None = None) -> str:
    """Return a scenario's text, or raise `InputError` with what the robot lacks."""
    robot = find_robot(sample)
    sensors, commands, motion = find_sensors(robot), find_commands(robot.sample), Motion(robot)
    kind = Line("domain.body", body) if body else body_line(motion, commands)
    flies, namespace = kind.value == "uav", robot.sample.namespace
    lines = [
        Line("extends", kind.value),
        Line("vehicle.name", "ros"),
        kind,
        *size_lines(robot, kind.value, sensors),
        *limit_lines(kind.value, motion, commands),
        *stop_lines(robot, commands, flies=flies),
        *command_lines(commands, namespace),
        *pose_lines(robot),
        *sensor_lines(robot, sensors, flies=flies),
        *timing_lines(robot, [each.topic for each in sensors]),
        Line("domain.places", {}, "yours, like {dock: [1, 2]}"),
    ]
    lines.sort(key=lambda line: _BLOCKS.index(line.key.partition(".")[0]))
    start = f"# Start it in the namespace {named([namespace])}, for goals and maps to be found.\n"
    return _HEADING + start * bool(namespace) + as_yaml(lines)


def write_scenario(text: str, file: Path) -> list[str]:
    """Write a draft, and return its marked keys. One past twinpilot's limits is refused."""
    with replacing(file) as scratch:
        scratch.write_text(text, encoding="utf-8")
        try:
            scenario = load_scenario(scratch)
            vehicle_context(scenario, build_domain(scenario))
        except InputError as error:
            cause = str(error).removeprefix(f"{scratch}: ")
            raise InputError(f"no scenario can describe this robot: {cause}") from None
    return marked_keys(load_scenario(file))
