"""`twinpilot train`."""

import typer

from twinpilot.cli.train_adapter import adapter
from twinpilot.cli.train_policy import policy
from twinpilot.cli.train_predictor import predictor
from twinpilot.cli.train_reward import reward
from twinpilot.cli.train_threshold import threshold

app = typer.Typer(help="Train the files that a scenario uses.", no_args_is_help=True)
for _command in (policy, adapter, predictor, threshold, reward):
    app.command()(_command)
