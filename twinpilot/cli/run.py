"""`twinpilot run` drives a scenario, in one process, on a vehicle's link or as ROS 2 nodes."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import closing, redirect_stdout
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twinpilot.cli.common import (
    AsJson,
    Overrides,
    PlanFile,
    ScenarioName,
    Seed,
    err,
    out,
    progress_bar,
)
from twinpilot.runtime.errors import FAILED, InputError, RunError

if TYPE_CHECKING:
    from rich.progress import Progress

    from twinpilot.run.episodes import Run
    from twinpilot.run.outputs import Outputs
    from twinpilot.runtime.journal import Entry, Listener


class Clock(str, Enum):
    """The values of `--clock`."""

    STEPPED = "stepped"
    REALTIME = "realtime"


def run(
    scenario: ScenarioName,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to run.")] = 1,
    seed: Seed = 0,
    overrides: Overrides = None,
    clock: Annotated[
        Clock | None,
        typer.Option(
            help="stepped (the default) is fast and repeatable; --ros is always realtime."
        ),
    ] = None,
    ros: Annotated[bool, typer.Option("--ros", help="Run as ROS 2 nodes.")] = False,
    say: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="A mission in plain words, for every episode."),
    ] = None,
    plan: PlanFile = None,
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write an MCAP record in this folder.")
    ] = None,
    bag: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Shadow the drive in this ROS 2 bag.")
    ] = None,
    render: Annotated[bool, typer.Option("--render", help="Open the simulator's window.")] = False,
    as_json: AsJson = False,
) -> None:
    """Drive a scenario. In simulation, episode i is reset with the seed plus i."""
    from twinpilot.config.building import fleet_size
    from twinpilot.config.loading import load_scenario, parse_overrides
    from twinpilot.config.vehicles import needs_ros
    from twinpilot.nodes.running import run_as_nodes
    from twinpilot.nodes.table import Parameters, bag_states
    from twinpilot.run.console import run_on_link
    from twinpilot.run.episodes import Run, run_in_process
    from twinpilot.run.fleet import run_fleet
    from twinpilot.run.outputs import Outputs

    settings = parse_overrides(overrides or []) | ({} if say is None else {"mission.say": say})
    settings |= {} if plan is None else {"mission.plan": str(plan)}
    loaded = load_scenario(scenario, settings, origin="--set")
    live = bag is None and (ros or not loaded.simulated)
    if bag is not None and (ros or render or clock is Clock.REALTIME):
        raise InputError("--bag runs in one process, with no window, on the stepped clock")
    if live and clock is Clock.STEPPED:
        raise InputError("--clock stepped works in one process only, not with ROS or a vehicle")
    ros = live and (ros or needs_ros(loaded))
    wanted = Run(loaded, episodes, seed, live or clock is Clock.REALTIME, render)
    _refuse_unused(wanted, recording=record is not None, from_bag=bag is not None)
    fleet = fleet_size(loaded) if loaded.simulated and bag is None else 1
    if fleet > 1 and (wanted.realtime or record is not None):
        flag = "--ros" if ros else "--record" if record else "--clock realtime"
        raise InputError(f"{flag}: it is for one vehicle; leave out either it or sim.fleet")
    outputs = Outputs(wanted, record, fleet)
    try:
        # Whatever a simulator or plug-in prints must not end up in the JSON.
        with (
            redirect_stdout(sys.stderr),
            closing(outputs),
            progress_bar(loaded.simulated) as progress,
        ):
            listener = _with_progress(outputs, progress, episodes * fleet)
            if ros:  # the gate's node reads missions back itself
                parameters = Parameters(
                    scenario, json.dumps(settings), episodes, seed, "", render, loaded.simulated
                )
                run_as_nodes(parameters, wanted, listener)
            elif live:
                run_on_link(wanted, listener, lambda text: err.print(text, soft_wrap=True))
            elif bag is not None:
                from twinpilot.run.shadow import shadow_bag

                listener = _reading_back(listener, "The run goes on without it.")
                shadow_bag(wanted, bag, listener, bag_states)
            else:
                drive = run_fleet if fleet > 1 else run_in_process
                drive(wanted, _reading_back(listener, "The vehicle does not set off."))
    except (KeyboardInterrupt, RunError):
        _show(loaded.name, outputs, as_json)  # what was measured up to here still counts
        raise
    _show(loaded.name, outputs, as_json)
    if loaded.settings.faults and not outputs.summary()["faults"]:
        err.print("No fault began: every episode ended before its start.")
    if outputs.record_failed:
        raise typer.Exit(FAILED)


def _refuse_unused(wanted: Run, *, recording: bool, from_bag: bool) -> None:
    from twinpilot.config.unused_settings import refuse_unused

    if (from_bag or not wanted.scenario.simulated) and (wanted.episodes > 1 or wanted.render):
        flag = "--render" if wanted.render else "--episodes"
        raise InputError(f"{flag}: it has no effect, since no simulator runs; leave it out")
    unread = ["training"] if recording else ["training", "record"]
    if from_bag:
        refuse_unused(wanted.scenario, unread=[*unread, "sim"], exempt=["vehicle"])
    else:
        refuse_unused(wanted.scenario, unread=unread)


def _with_progress(outputs: Outputs, progress: Progress, episodes: int) -> Listener:
    from twinpilot.runtime.journal import Ending, Result

    task = progress.add_task("compiling and loading", total=episodes)
    ticks = crashes = 0

    def listener(entry: Entry) -> None:
        nonlocal ticks, crashes
        outputs(entry)
        if isinstance(entry.event, Result):
            ticks += 1
        elif isinstance(entry.event, Ending):
            crashes += entry.event.crashed
            progress.advance(task)
        if entry.stream == "vehicle":
            progress.update(task, description=f"{ticks} ticks, {crashes} crashes")

    return listener


def _reading_back(inner: Listener, once_refused: str) -> Listener:
    """Wrap a listener so that it prints each distinct answer to a mission, or repair, once."""
    from twinpilot.missions.replies import answer_to
    from twinpilot.runtime.types import Briefing

    said: set[str] = set()

    def listener(entry: Entry) -> None:
        inner(entry)
        event = entry.event
        if isinstance(event, Briefing) and (text := answer_to(event)) not in said:
            said.add(text)
            is_refused = event.refusal and not event.repairs
            err.print(f"{text} {once_refused}" if is_refused else text, soft_wrap=True)

    return listener


def _show(name: str, outputs: Outputs, as_json: bool) -> None:
    from twinpilot.run.outputs import summary_table

    if as_json:
        print(json.dumps(outputs.summary()))
        return
    out.print(summary_table(name, outputs.summary()))
    if outputs.record is not None:
        print(f"Record: {shlex.quote(str(outputs.record))}")
