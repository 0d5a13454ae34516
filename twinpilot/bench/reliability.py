"""The reliability plot: how often collisions came, against how likely they were said to be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from twinpilot.extras import require
from twinpilot.files import replacing
from twinpilot.training.predictor.scores import Bin


def plot_reliability(curves: Mapping[str, Sequence[Bin]], file: Path) -> None:
    figure = require("matplotlib.figure").Figure((4.2 * len(curves), 4.2), layout="constrained")
    for index, (title, bins) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(1, len(curves), index, title=title, aspect="equal")
        axes.set(xlabel="predicted probability", ylabel="share of frames before a collision")
        axes.plot((0, 1), (0, 1), "--", color="grey", linewidth=1, label="perfect calibration")
        predicted, observed = [each.predicted for each in bins], [each.observed for each in bins]
        axes.plot(predicted, observed, "o-", label="held-out frames, with their count")
        for each in bins:
            place = each.predicted, each.observed
            axes.annotate(f"{each.frames:,}", place, (5, -10), textcoords="offset points", size=7)
        axes.legend(loc="upper left", fontsize=8, frameon=False)
    with replacing(file) as scratch:
        figure.savefig(scratch, format="png", dpi=90, bbox_inches="tight")
