"""`twinpilot train threshold`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from twinpilot.cli import common
from twinpilot.cli.common import Force, MoreRecords, Overrides, ScenarioName, Seed, progress_bar
from twinpilot.files import replacing
from twinpilot.runtime.errors import InputError

KEY = "pilot.triggers.uncertainty"
EPISODES = 80


def threshold(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option(help="The scenario to write, which extends SCENARIO.")],
    more_records: MoreRecords = None,
    records: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="RECORD...", help="Records, or folders of them."),
    ] = None,
    rate: Annotated[
        float, typer.Option(help="The share of familiar ticks on which it may call for help.")
    ] = 0.05,
    episodes: Annotated[
        int, typer.Option(min=1, help="To drive, if there is no --from.")
    ] = EPISODES,
    seed: Seed = 0,
    overrides: Overrides = None,
    force: Force = False,
) -> None:
    """Set the uncertainty trigger from runs in familiar conditions."""
    import yaml

    from twinpilot.config.loading import extension, load_scenario, parse_overrides
    from twinpilot.config.unused_settings import refuse_idle
    from twinpilot.run.episodes import Run
    from twinpilot.training import threshold as training

    if not 0 < rate < 1:
        raise InputError(f"--rate {rate:g}: should lie between 0 and 1, like 0.05 for 5 %")
    if more_records and not records:
        raise InputError(f"{more_records[0]}: put --from before the records")
    if records and episodes != EPISODES:
        raise InputError("--episodes: it has no effect, since with --from nothing is driven")
    settings = parse_overrides(overrides or [])
    # With the trigger off, so that the result owes nothing to the threshold before it.
    loaded = load_scenario(scenario, {**settings, KEY: None}, origin="--set")
    refuse_idle(loaded, exempt=["vehicle"] if records else [])
    extension(scenario, settings, out)  # so that a bad --out is refused before the long part
    common.check_scenario_out(out, "twinpilot train threshold", force=force)
    training.check_has_uncertainty(loaded)
    with replacing(out) as scratch, progress_bar() as progress:
        if records:
            traces = training.recorded_traces(loaded, [*records, *(more_records or [])])
        else:
            traces = training.driven_traces(Run(loaded, episodes, seed), progress)
        found = training.calibrate(traces, rate, loaded.settings.pilot.triggers.release)
        rates = (
            f"active on {found.rate:.1%} of {found.ticks} familiar ticks, "
            f"and on {found.held_out_rate:.1%} of {found.held_out_ticks} held out"
        )
        layer = extension(scenario, {**settings, KEY: found.threshold}, out)
        heading = f"# From `twinpilot train threshold --rate {rate:g}`:\n# {rates}.\n"
        scratch.write_text(heading + yaml.safe_dump(layer, sort_keys=False), "utf-8")
    common.out.print(f"Wrote {out}. {KEY} is {found.threshold:g}: {rates}.", soft_wrap=True)
