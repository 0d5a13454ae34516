"""The `twinpilot` command, with one file for each subcommand.

Heavy modules are imported inside the commands, so that `--help` and mistakes are answered at once.
"""
