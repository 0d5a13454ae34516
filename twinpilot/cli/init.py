"""`twinpilot init`."""

from __future__ import annotations

import shlex
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli.common import Force, check_seconds, out, printable
from twinpilot.files import check_output
from twinpilot.runtime.errors import InputError

LISTENS_S, READS_S = 5.0, 60.0


class Body(str, Enum):
    """The values of `--body`."""

    ROVER = "rover"
    RACECAR = "racecar"
    UAV = "uav"


def init(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The .yaml file to write.")],
    bag: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Read this ROS 2 bag, and not the robot.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="How long to listen; 5, or of a bag its first 60.")
    ] = None,
    namespace: Annotated[
        str, typer.Option(metavar="NAME", envvar="ROS_NAMESPACE", help="Look only under this.")
    ] = "",
    body: Annotated[Body | None, typer.Option(help="Otherwise told by how it moves.")] = None,
    force: Force = False,
) -> None:
    """Write a first scenario by listening to a ROS robot, or from a bag. Nothing is sent."""
    from twinpilot.config.marks import MARK
    from twinpilot.doctor.draft.sample import listen_to_robot, read_bag
    from twinpilot.doctor.draft.scenario import draft, write_scenario

    seconds = (READS_S if bag else LISTENS_S) if seconds is None else seconds
    check_seconds(seconds)
    if file.suffix not in (".yaml", ".yml"):
        raise InputError(f"{file}: it will be a scenario, so name a .yaml file")
    check_output(file, force=force)
    sample = read_bag(bag, namespace, seconds) if bag else listen_to_robot(namespace, seconds)
    try:
        text = draft(sample, body.value if body else None)
    except InputError as error:
        where = f"in the first {seconds:g} s of {bag}" if bag else f"in {seconds:g} s of listening"
        where += f", under {sample.namespace}" if sample.namespace else ""
        raise InputError(printable(f"{where}: {error}")) from None
    check_output(file, force=force)  # it may have been saved meanwhile
    marked = write_scenario(text, file)
    out.print(printable(f"Wrote {file}, with {len(marked)} guesses marked {MARK}."), soft_wrap=True)
    doctor = f"twinpilot doctor {shlex.quote(str(file))}"
    out.print(printable(f"Measure those, and then run: {doctor}"), soft_wrap=True)
