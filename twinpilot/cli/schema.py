"""`twinpilot schema` prints the schema of scenario files."""

from __future__ import annotations


def schema() -> None:
    """Print the JSON Schema of scenario files, with which an editor completes and checks them."""
    from twinpilot.config.loading import SCHEMA

    print(SCHEMA.read_text(encoding="utf-8"), end="")
