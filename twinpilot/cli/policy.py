"""`twinpilot policy`."""

from __future__ import annotations

import typer

from twinpilot.cli.policy_import import import_policy

app = typer.Typer(help="Import, inspect and check policy files.", no_args_is_help=True)
app.command("import")(import_policy)


@app.callback()
def _group() -> None:
    pass
