"""Rewrites an operator's text as a keyboard would have typed it."""

from __future__ import annotations

import re
import unicodedata

_TYPOGRAPHY = str.maketrans(
    {
        "\u2018": "'",
        "\u2019": "'",
        "\u201c": '"',
        "\u201d": '"',
        "\u2013": "-",
        "\u2014": " - ",
        "\u2212": "-",
        "\u2192": " -> ",
        "\u2044": "/",
        "\ufeff": "",
        "\u200b": "",
    }
)


def normalised(text: str) -> str:
    """Rewrite typographic characters and line breaks as a keyboard would have typed them."""
    whole = text.encode(errors="replace").decode()
    decimal = re.sub(r"(\d*) ?([\u00bc-\u00be\u2150-\u215e])", _as_decimal, whole)
    plain = unicodedata.normalize("NFKC", decimal).translate(_TYPOGRAPHY)
    lines = "; ".join(filter(str.strip, plain.splitlines()))
    return " ".join("".join(each if each.isprintable() else " " for each in lines).split())


def _as_decimal(fraction: re.Match[str]) -> str:
    """Write a fraction as a decimal, since NFKC would turn one and a quarter into 11/4."""
    return f" {int(fraction[1] or 0) + unicodedata.numeric(fraction[2]):.3f}"


def is_latin(text: str) -> bool:
    letters = [each for each in text if each.isalpha()]
    return sum(not each.isascii() for each in letters) <= len(letters) / 5
