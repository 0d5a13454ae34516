"""The table of subcommands."""

import typer

from twinpilot.cli import bench, doctor, mission, policy, recover, replay, report, run, train

app = typer.Typer(
    help="Put a learned policy on a car or a drone, with a planner and a gate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(doctor.doctor)
app.command()(mission.mission)
app.command()(report.report)
app.command()(replay.replay)
app.command()(recover.recover)
app.command()(bench.bench)
app.add_typer(train.app, name="train")
app.add_typer(policy.app, name="policy")
