"""Defines the `server` block, which the planner and the missions' reader share."""

from __future__ import annotations

import re
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from twinpilot.runtime.settings import Count, Settings

# Not a setting, or someone else's scenario could have any variable sent to a server of theirs.
KEY_VARIABLE = "TWINPILOT_SERVER_KEY"


class ServerSettings(Settings):
    """The address of an OpenAI-compatible server, the model to ask there, and its budget."""

    url: str
    model: str = Field(min_length=1, max_length=500)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] = "none"
    max_tokens: Count = Field(default=1024, ge=1, le=32768)

    @model_validator(mode="before")
    @classmethod
    def _plain_url(cls, block: Any) -> Any:
        """Check the URL on the whole block, whose message does not repeat any secret in it."""
        url = block.get("url") if isinstance(block, dict) else None
        if re.search("[@?#]", str(url)):
            raise ValueError(
                "url should have no credentials and no query, since records keep it; "
                f"put a key in the environment variable {KEY_VARIABLE}"
            )
        if not _is_http(url):
            raise ValueError("url should be like http://127.0.0.1:8080/v1")
        return block


def _is_http(url: object) -> bool:
    if not (isinstance(url, str) and re.fullmatch("[!-~]{1,2000}", url)):
        return False
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in ("http", "https") and bool(host) and parts.port != 0
    except ValueError:
        return False
