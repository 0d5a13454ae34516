"""One episode of a record as a GIF: the world from above, who is in control, and why."""

from __future__ import annotations

import re
import textwrap
from bisect import bisect_left, bisect_right
from itertools import pairwise
from pathlib import Path
from typing import Any

from PIL import Image, ImageColor, ImageDraw, ImageFont

from twinpilot.files import Kind
from twinpilot.records.painting import GROUND, ROLE_COLOURS
from twinpilot.records.scenes import Frame, Scenes
from twinpilot.records.story import Story
from twinpilot.runtime.errors import InputError

WIDTH, HEAD, FOOT, EDGE = 880, 62, 34, 14  # pixels
# A GIF begins with its width, which tells ours from other pictures.
ANIMATION = Kind("a record's animation", b"GIF89a" + re.escape(WIDTH.to_bytes(2, "little")))
FINE = 2  # Pillow does not smooth edges, so all is drawn this much larger and then reduced
PICTURE_MS, LAST_PICTURE_MS = 50, 1500
PACE, PACE_UNDER_THE_GATE = 2.5, 0.8  # times real time
MOST_PICTURES = 500
SHADES = 5  # of each colour, for smooth edges; more would make a larger file
LAMP_WIDTH, CAPTION_LETTERS = 76, 84

PANEL, INK, QUIET, UNLIT = "#161b22", "#f0f2f5", "#9aa5b4", "#2d3540"
NO_LAMP = "#5fb3a1"  # a fixed manoeuvre, a tick with no command, or the end
LAMPS = {"policy": "#4c9aff", "planner": "#b07cff", "gate": "#ff9a2e"}
_LAMP_OF = {
    "policy": "policy",
    "guidance": "policy",
    "plan": "planner",
    "subgoal": "planner",
    "gate": "gate",
    "backup": "gate",
}


def write_animation(story: Story, file: Path) -> int:
    """Of the episode with the gravest incident, as the page opens on. Gives that episode."""
    drawn = {e["index"]: e for e in story.episodes() if any("view" in f for f in e["frames"])}
    if not drawn:
        raise InputError("--gif: no tick of this record can be drawn; leave the flag out")
    incidents = [(i["episode"], i["t"]) for i in story.incidents() if i["episode"] in drawn]
    index, incident_s = incidents[0] if incidents else (min(drawn), 0.0)
    film = _Film(drawn[index])
    moments = film.moments(incident_s)
    first, *rest = (film.picture(time_s, moments[0], moments[-1]) for time_s in moments)
    durations = [PICTURE_MS] * len(rest) + [LAST_PICTURE_MS]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return int(index)


class _Film:
    def __init__(self, episode: dict[str, Any]) -> None:
        self._frames = [frame for frame in episode["frames"] if "view" in frame]
        self._labels = episode["labels"]
        self._times_s = [frame["t"] for frame in self._frames]
        self._lamps = [_LAMP_OF.get(frame["source"], "") for frame in self._frames]
        self._colours = [LAMPS.get(lamp, NO_LAMP) for lamp in self._lamps]
        self._scenes = Scenes(episode, self._frames, self._colours, WIDTH * FINE)
        self._font, self._palette = ImageFont.load_default(14 * FINE), _palette()

    def moments(self, around_s: float) -> list[float]:
        """Time slows while the gate is in control, or that would be over before it is seen."""
        moments, end_s = [self._times_s[0]], self._times_s[-1]
        while moments[-1] < end_s:
            pace = PACE_UNDER_THE_GATE if self._lamps[self._at(moments[-1])] == "gate" else PACE
            moments.append(min(moments[-1] + pace * PICTURE_MS / 1e3, end_s))
        first = bisect_left(moments, around_s) - MOST_PICTURES // 2
        first = max(min(first, len(moments) - MOST_PICTURES), 0)
        return moments[first : first + MOST_PICTURES]

    def picture(self, time_s: float, from_s: float, until_s: float) -> Image.Image:
        index = self._at(time_s)
        world = self._scenes.painted(index, time_s, FINE)
        on_world = ImageDraw.Draw(world.image)
        for name, role, x_m, y_m in self._labels:
            x, y = world.pixel(complex(x_m, y_m))
            y -= 22 * FINE * (role == "goal")
            ink, font = ROLE_COLOURS[role], self._font
            on_world.text((x, y), name, ink, font, "mm", stroke_width=2 * FINE, stroke_fill=GROUND)
        height = world.image.height // FINE + HEAD + FOOT
        image = Image.new("RGB", (WIDTH * FINE, height * FINE), PANEL)
        image.paste(world.image, (0, HEAD * FINE))
        draw = ImageDraw.Draw(image)
        self._head(draw, self._frames[index], self._lamps[index])
        self._foot(draw, height - FOOT / 2, time_s, (from_s, until_s))
        return image.reduce(FINE).quantize(palette=self._palette, dither=Image.Dither.NONE)

    def _head(self, draw: ImageDraw.ImageDraw, frame: Frame, lit: str) -> None:
        left, middle = EDGE, HEAD / 2
        for name, colour in LAMPS.items():
            fill, ink = (colour, PANEL) if name == lit else (UNLIT, colour)
            box = _fine(left, middle - 15, left + LAMP_WIDTH, middle + 15)
            draw.rounded_rectangle(box, 15 * FINE, fill)
            draw.text(_fine(left + LAMP_WIDTH / 2, middle), name, ink, self._font, "mm")
            left += LAMP_WIDTH + 6
        # A continuous action has no `setpoint` in words, and changes too fast to be read.
        sent = f"Sent '{frame['action']}'. " if frame.get("setpoint") else ""
        lines = textwrap.wrap(sent + frame["why"], CAPTION_LETTERS, max_lines=2, placeholder=" ...")
        draw.multiline_text(_fine(left + EDGE, middle), "\n".join(lines), INK, self._font, "lm")

    def _foot(
        self, draw: ImageDraw.ImageDraw, middle: float, time_s: float, span_s: tuple[float, float]
    ) -> None:
        """A bar of who is in control, thin where it is still to come, and the clock."""
        from_s, until_s = span_s
        length = WIDTH - 2 * EDGE - 56

        def x_at(moment_s: float) -> float:
            return EDGE + length * max(moment_s - from_s, 0) / max(until_s - from_s, 1e-3)

        for last_s, half in ((until_s, 1), (time_s, 5)):
            first, last = self._at(from_s), self._at(last_s) + 1
            ticks = pairwise(map(x_at, [*self._times_s[first:last], last_s]))
            for (left, right), colour in zip(ticks, self._colours[first:last], strict=True):
                if right > left:
                    draw.rectangle(_fine(left, middle - half, right, middle + half), colour)
        draw.text(_fine(WIDTH - EDGE, middle), f"{time_s:.1f} s", QUIET, self._font, "rm")

    def _at(self, time_s: float) -> int:
        return bisect_right(self._times_s, time_s) - 1


def _fine(*pixels: float) -> Any:
    return tuple(each * FINE for each in pixels)


def _palette() -> Image.Image:
    """One for all pictures, so that the file need hold only what changes."""
    inks = dict.fromkeys([*LAMPS.values(), *ROLE_COLOURS.values(), INK, QUIET, UNLIT, NO_LAMP])
    levels = [
        round(under + (over - under) * shade / (SHADES - 1))
        for ground in (GROUND, PANEL)
        for ink in inks
        for shade in range(SHADES)
        for under, over in zip(ImageColor.getrgb(ground), ImageColor.getrgb(ink[:7]), strict=True)
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette(levels)
    return palette
