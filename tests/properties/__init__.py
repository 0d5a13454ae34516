"""What has to hold for any input. Hypothesis draws the same cases on every run.

`pytest tests/properties --hypothesis-profile campaign` draws ten times as many.
"""

from hypothesis import settings


def examples(count):
    """That many by default, and in proportion under another profile."""
    return settings(max_examples=count * settings().max_examples // 100)
