"""Animates one episode of a record as a GIF: the world from above, who is in control, and why."""

from __future__ import annotations

import cmath
import math
import re
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from twinpilot.files import Kind
from twinpilot.records.pictures import Shapes, advanced
from twinpilot.records.playback import Playback
from twinpilot.records.progress import photo_in
from twinpilot.runtime.errors import InputError

GROUND = "#232a34"
ROLE_COLOURS = {
    "obstacle": "#9aa5b4",
    "passable": "#9aa5b444",
    "boundary": "#d5dae1",
    "marking": "#5d6877",
    "forbidden": "#ff6b7d",
    "sensed": "#ffd84d",
    "goal": "#4fdc7b",
    "plan": "#c9a6ff",
    "mover": "#45e3ff",
    "bystander": "#45e3ff",
}
KEY = {"mover": "moving, and its next second", "bystander": "may move"}
BARB_PENS, BARB_RAD = 7, 2.6  # of an arrow's head
DASH_M, GAP_M = 4.0, 6.0
MOST_DASHES = 200
FARTHEST_PX = 1e5  # Pillow takes time over a shape in proportion to its size, seen or not
_BOX = (0.5 - 0.3j, 0.5 + 0.3j, 0.42 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.42 - 0.5j)  # with a nose
_CELL = (0.5 + 0.5j, -0.5 + 0.5j, -0.5 - 0.5j, 0.5 - 0.5j)
_DISC = tuple(cmath.rect(0.5, cmath.tau * corner / 32) for corner in range(32))

WIDTH, HEAD, FOOT, EDGE = 880, 62, 34, 14  # pixels
# A GIF begins with its width, which tells ours from other pictures.
ANIMATION = Kind("a record's animation", b"GIF89a" + re.escape(WIDTH.to_bytes(2, "little")))
FINE = 2  # Pillow does not smooth edges, so all is drawn this much larger and then reduced
PICTURE_MS, LAST_PICTURE_MS = 50, 1500
PACE, PACE_UNDER_THE_GATE = 2.5, 0.8  # times real time
MOST_PICTURES = 500
SHADES = 5  # of each colour, for smooth edges; more would make a larger file
LAMP_WIDTH, CAPTION_LETTERS = 76, 84
STRIP, STRIP_LETTERS = 40, 125  # beneath the world, for a mission's leg and its news
NEWS_S, PHOTO_PX = 5.0, (160, 120)  # how long news and photos stay, and how large a photo is

PANEL, INK, QUIET, UNLIT = "#161b22", "#f0f2f5", "#9aa5b4", "#2d3540"
NO_LAMP = "#5fb3a1"  # a fixed manoeuvre, a tick with no command, or the end
LAMPS = {"policy": "#4c9aff", "planner": "#b07cff", "gate": "#ff9a2e"}
_LAMP_OF = {
    "policy": "policy",
    "guidance": "policy",
    "external": "policy",
    "plan": "planner",
    "subgoal": "planner",
    "gate": "gate",
    "backup": "gate",
}

Frame = dict[str, Any]

SAME_BODY_M, SAME_POINT_M = 20.0, 0.02
WHOLE_MARGIN_M = 2.5
LONGEST_STRIP, TALLEST = 5.0, 2.0  # the picture's width over its height


class Painter:
    """Paints shapes from above. Points are complex numbers in metres; `pen_px` is a thin line."""

    def __init__(self, size: tuple[int, int], centre: complex, pixel_m: float, pen_px: int) -> None:
        self.image = Image.new("RGB", size, GROUND)
        self._draw = ImageDraw.Draw(self.image, "RGBA")
        self._centre, self._pixel_m, self._pen_px = centre, pixel_m, pen_px

    def pixel(self, point: complex) -> tuple[float, float]:
        offset = (point - self._centre) / self._pixel_m
        offset /= max(abs(offset) / FARTHEST_PX, 1)
        return self.image.width / 2 + offset.real, self.image.height / 2 - offset.imag

    def line(self, points: Sequence[complex], colour: str, pens: int = 1) -> None:
        if len(points) > 1:
            self._draw.line([*map(self.pixel, points)], colour, pens * self._pen_px, "curve")

    def shapes(self, shapes: Shapes, vehicle_colour: str = "", *, still: bool = False) -> None:
        """Paint shapes. `still` boxes get no nose, since they may be the cells of a wall."""
        for kind, role, *numbers in shapes:
            colour = ROLE_COLOURS.get(role) or vehicle_colour
            if kind == "fan":
                self._fan(numbers, colour)
            elif kind == "track":
                self._track(numbers, role, colour)
            elif kind in ("line", "area"):
                self._outline(_points(numbers), role, colour, filled=kind == "area")
            else:
                corners = _DISC if kind == "disc" else _CELL if still else _BOX
                self._body(_placed(corners, *numbers[:5]), role, colour)

    def _outline(self, points: list[complex], role: str, colour: str, *, filled: bool) -> None:
        if filled and len(points) > 2:
            self._draw.polygon([*map(self.pixel, points)], f"{colour[:7]}40")
        for stretch in _dashes(points) if role == "marking" else [points]:
            self.line(stretch, colour, 3 if role == "plan" else 1)

    def _body(self, corners: list[complex], role: str, colour: str) -> None:
        if role != "goal":
            self._draw.polygon([*map(self.pixel, corners)], colour)
        if role in ("goal", "vehicle"):
            self.line([*corners, *corners[:2]], colour if role == "goal" else "#ffffff", 2)

    def _track(self, numbers: list[float], role: str, colour: str) -> None:
        """Paint a mover as a disc with an arrow of one second's way, and a bystander as a ring."""
        x_m, y_m, vx, vy, radius_m = numbers
        ring = _placed(_DISC, x_m, y_m, 0.0, 2 * radius_m, 2 * radius_m)
        if role == "bystander":
            self.line([*ring, ring[0]], colour)
            return
        self._draw.polygon([*map(self.pixel, ring)], colour)
        way_m, bearing = cmath.polar(complex(vx, vy))
        tip = complex(x_m + vx, y_m + vy)
        barb_m = min(BARB_PENS * self._pen_px * self._pixel_m, way_m / 2)
        left, right = (tip + cmath.rect(barb_m, bearing + each) for each in (BARB_RAD, -BARB_RAD))
        self.line([complex(x_m, y_m), tip], colour, 2)
        self.line([left, tip, right], colour, 2)

    def _fan(self, numbers: list[float], colour: str) -> None:
        x_m, y_m, first, last, *lengths = numbers
        step, reach = (last - first) / max(len(lengths) - 1, 1), 1.5 * self._pen_px
        for ray, length_m in enumerate(lengths):
            if length_m:
                x, y = self.pixel(complex(x_m, y_m) + cmath.rect(length_m, first + ray * step))
                self._draw.rectangle((x - reach, y - reach, x + reach, y + reach), colour)


def _points(numbers: Sequence[float]) -> list[complex]:
    return [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]


def _placed(
    corners: Sequence[complex], x: float, y: float, yaw: float, length: float, width: float
) -> list[complex]:
    turn = cmath.rect(1, yaw)
    return [complex(x, y) + turn * complex(z.real * length, z.imag * width) for z in corners]


def _dashes(points: Sequence[complex]) -> list[list[complex]]:
    if len(points) < 2:
        return []
    along_m = np.append(0.0, np.abs(np.diff(points)).cumsum())
    starts_m = np.arange(min(along_m[-1] / (DASH_M + GAP_M), MOST_DASHES)) * (DASH_M + GAP_M)
    shares_m = np.array([0, DASH_M / 2, DASH_M])
    return [
        np.ravel(np.interp(start_m + shares_m, along_m, points)).tolist() for start_m in starts_m
    ]


class Scenes:
    """Paints an episode's world at any moment, between its frames too.

    An episode with a backdrop is shown whole, and any other follows the vehicle. `frames` are those
    that have a view, and `colours` has the colour of each one's source.
    """

    def __init__(
        self, episode: dict[str, Any], frames: list[Frame], colours: list[str], width_px: int
    ) -> None:
        self._backdrop, self._frames, self._colours = episode["backdrop"], frames, colours
        self._places = [_place(frame["shapes"]) for frame in frames]
        self._whole = None if self._backdrop is None else self._extent(episode["labels"])
        *_, across_m, up_m = self._whole or frames[0]["view"]
        aspect = min(max(across_m / up_m, TALLEST), LONGEST_STRIP)
        self._size = width_px, 2 * round(width_px / aspect / 2)

    def painted(self, index: int, time_s: float, pen_px: int, zones: Shapes) -> Painter:
        frame = self._frames[index]
        later = self._frames[min(index + 1, len(self._frames) - 1)]
        moving = later["t"] > frame["t"] and not frame.get("held")
        share = (time_s - frame["t"]) / (later["t"] - frame["t"]) if moving else 0.0
        shapes = [_interpolated(shape, frame, later, share) for shape in frame["shapes"]]
        view = self._whole or self._following(_lerp(frame["view"], later["view"], share), shapes)
        pixel_m = max(view[2] / self._size[0], view[3] / self._size[1])
        painter = Painter(self._size, complex(*view[:2]), pixel_m, pen_px)
        painter.shapes((self._backdrop or []) + zones, still=True)
        route = [_attached(line, self._places[index], shapes) for line in frame.get("route", [])]
        painter.shapes(route + frame.get("goal", []))
        if self._whole:
            self._trail(painter, index)
        painter.shapes(shapes, self._colours[index])
        return painter

    def _extent(self, labels: list[list[Any]]) -> list[float]:
        goals = [complex(*goal[2:4]) for frame in self._frames for goal in frame.get("goal", [])]
        named = [complex(x, y) for _, _, x, y in labels]
        points = [place for place in self._places if place is not None] + goals + named
        x_m, y_m, across_m, up_m = self._frames[0]["view"]
        xs, ys = [z.real for z in points] or [x_m], [z.imag for z in points] or [y_m]
        return [
            (min(xs) + max(xs)) / 2,
            (min(ys) + max(ys)) / 2,
            max(max(xs) - min(xs) + 2 * WHOLE_MARGIN_M, across_m),
            max(max(ys) - min(ys) + 2 * WHOLE_MARGIN_M, up_m),
        ]

    def _following(self, view: list[float], shapes: Shapes) -> list[float]:
        """Cut a view that is too long for the picture, alike behind and ahead of the vehicle."""
        x_m, y_m, across_m, up_m = view
        kept = min(LONGEST_STRIP * up_m / across_m, 1.0)
        pivot_m = x_m if (place := _place(shapes)) is None else place.real
        return [pivot_m + (x_m - pivot_m) * kept, y_m, across_m * kept, up_m]

    def _trail(self, painter: Painter, index: int) -> None:
        for colour, alike in groupby(range(index), key=self._colours.__getitem__):
            ticks = [*alike]
            places = self._places[ticks[0] : ticks[-1] + 2]
            painter.line([place for place in places if place is not None], colour, 4)


def _place(shapes: Shapes) -> complex | None:
    return next((complex(*shape[2:4]) for shape in shapes if shape[1] == "vehicle"), None)


def _attached(line: list[Any], place: complex | None, shapes: Shapes) -> list[Any]:
    """Keep a route's start on the vehicle while that moves between frames."""
    now = _place(shapes)
    if place is None or now is None or abs(complex(*line[2:4]) - place) > SAME_POINT_M:
        return line
    return [*line[:2], now.real, now.imag, *line[4:]]


def _lerp(start: Sequence[float], end: Sequence[float], share: float) -> list[float]:
    return [a + (b - a) * share for a, b in zip(start, end, strict=True)]


def _interpolated(shape: list[Any], frame: Frame, later: Frame, share: float) -> list[Any]:
    """Move a body part of the way to where it is in the later frame.

    Sensors give no identities, so it goes toward the nearest of its kind, once its velocity or else
    the view's own movement is allowed for.
    """
    kind, role, *body = shape
    if kind == "track":
        return advanced(shape, share * (later["t"] - frame["t"]))
    if kind not in ("box", "disc"):
        return shape
    place, seconds = complex(*body[:2]), later["t"] - frame["t"]
    moved = complex(*later["view"][:2]) - complex(*frame["view"][:2])

    def expected(other: list[float]) -> complex:
        mean_velocity = (complex(*body[5:]) + complex(*other[5:])) / 2
        return place + (mean_velocity * seconds if body[5:] else moved)

    def miss_m(other: list[float]) -> float:
        miss = (complex(*other[:2]) - expected(other)) / cmath.rect(1, body[2] if body[5:] else 0)
        return math.hypot(miss.real, 3 * miss.imag)  # a lane apart is far

    others = [each[2:] for each in later["shapes"] if each[:2] == [kind, role]]
    target = min(others, key=miss_m, default=None)
    if target is None or miss_m(target) > SAME_BODY_M:
        target = [expected(body).real, expected(body).imag, *body[2:]]
    target[2] = body[2] + math.remainder(target[2] - body[2], math.tau)
    return [kind, role, *_lerp(body, target, share)]


def write_animation(story: Playback, file: Path) -> int:
    """Animate the episode with the gravest incident, and return its index."""
    drawn = {e["index"]: e for e in story.episodes() if any("view" in f for f in e["frames"])}
    if not drawn:
        raise InputError("--gif: no tick of this record can be drawn; leave the flag out")
    incidents = [(i["episode"], i["t"]) for i in story.incidents() if i["episode"] in drawn]
    index, incident_s = incidents[0] if incidents else (min(drawn), 0.0)
    animation = _Animation(drawn[index])
    moments = animation.moments(incident_s)
    first, *rest = (animation.picture(time_s, moments[0], moments[-1]) for time_s in moments)
    durations = [PICTURE_MS] * len(rest) + [LAST_PICTURE_MS]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return int(index)


class _Mission:
    """Knows an episode's leg, its limits, and any fresh news or photo, at each moment."""

    def __init__(self, episode: dict[str, Any]) -> None:
        self._legs, self._limits = episode["legs"], episode["limits"]
        self._news = [each for each in episode["news"] if not each["routine"]]
        self._taken = [
            each | {"image": _framed(photo_in(each["photo"]))}
            for each in episode["news"]
            if "photo" in each
        ]
        self.photos = [each["image"] for each in self._taken]
        self.strip = STRIP if self._legs else 0

    def limits(self, time_s: float) -> dict[str, Any]:
        leg = _latest(self._legs, time_s)
        return self._limits[leg["limits"]] if leg else {"text": "", "avoid": [], "shapes": []}

    def caption(self, time_s: float) -> str:
        leg, news = _latest(self._legs, time_s), _latest(self._news, time_s, NEWS_S)
        doing = ". ".join(filter(None, [leg.get("text"), self.limits(time_s)["text"]]))
        lines = doing[:1].upper() + doing[1:], news.get("text", "")
        return "\n".join(
            textwrap.shorten(each, STRIP_LETTERS, placeholder=" ...") for each in lines
        )

    def photo(self, time_s: float) -> Image.Image | None:
        return _latest(self._taken, time_s, NEWS_S).get("image")


def _latest(items: list[Frame], time_s: float, within_s: float = math.inf) -> Frame:
    at = bisect_right(items, time_s, key=lambda each: each["t"]) - 1
    return items[at] if at >= 0 and time_s - items[at]["t"] <= within_s else {}


def _framed(photo: Image.Image) -> Image.Image:
    return ImageOps.expand(ImageOps.contain(photo, _fine(*PHOTO_PX)), FINE, INK)


class _Animation:
    def __init__(self, episode: dict[str, Any]) -> None:
        self._frames = [frame for frame in episode["frames"] if "view" in frame]
        self._labels, self._mission = episode["labels"], _Mission(episode)
        drawn = {role for frame in self._frames for _, role, *_ in frame["shapes"]}
        self._key = {role: name for role, name in KEY.items() if role in drawn}
        self._times_s = [frame["t"] for frame in self._frames]
        self._lamps = [_LAMP_OF.get(frame["source"], "") for frame in self._frames]
        self._colours = [LAMPS.get(lamp, NO_LAMP) for lamp in self._lamps]
        self._scenes = Scenes(episode, self._frames, self._colours, WIDTH * FINE)
        self._font, self._palette = (
            ImageFont.load_default(14 * FINE),
            _palette(self._mission.photos),
        )

    def moments(self, around_s: float) -> list[float]:
        """Choose the pictures' times. Time slows under the gate, or that would pass unseen."""
        moments, end_s = [self._times_s[0]], self._times_s[-1]
        while moments[-1] < end_s:
            pace = PACE_UNDER_THE_GATE if self._lamps[self._at(moments[-1])] == "gate" else PACE
            moments.append(min(moments[-1] + pace * PICTURE_MS / 1e3, end_s))
        first = bisect_left(moments, around_s) - MOST_PICTURES // 2
        first = max(min(first, len(moments) - MOST_PICTURES), 0)
        return moments[first : first + MOST_PICTURES]

    def picture(self, time_s: float, from_s: float, until_s: float) -> Image.Image:
        index, limits = self._at(time_s), self._mission.limits(time_s)
        world = self._scenes.painted(index, time_s, FINE, limits["shapes"])
        on_world = ImageDraw.Draw(world.image)
        self._draw_labels(on_world, world, limits["avoid"])
        self._draw_key(on_world, world.image.height / FINE - EDGE)
        height = world.image.height // FINE + HEAD + self._mission.strip + FOOT
        image = Image.new("RGB", (WIDTH * FINE, height * FINE), PANEL)
        image.paste(world.image, (0, HEAD * FINE))
        draw = ImageDraw.Draw(image)
        self._head(draw, self._frames[index], self._lamps[index])
        if self._mission.strip:
            corner = _fine(EDGE, height - FOOT - STRIP + 6)
            draw.multiline_text(corner, self._mission.caption(time_s), INK, self._font)
        if photo := self._mission.photo(time_s):
            image.paste(photo, ((WIDTH - EDGE) * FINE - photo.width, (HEAD + EDGE) * FINE))
        self._foot(draw, height - FOOT / 2, time_s, (from_s, until_s))
        return image.reduce(FINE).quantize(palette=self._palette, dither=Image.Dither.NONE)

    def _draw_labels(self, draw: ImageDraw.ImageDraw, world: Painter, avoid: Sequence[str]) -> None:
        for name, role, x_m, y_m in self._labels:
            if name in avoid or role == "goal":
                x, y = world.pixel(complex(x_m, y_m))
                at = x, y if name in avoid else y - 22 * FINE
                ink, font = ROLE_COLOURS["forbidden" if name in avoid else role], self._font
                draw.text(at, name, ink, font, "mm", stroke_width=2 * FINE, stroke_fill=GROUND)

    def _draw_key(self, draw: ImageDraw.ImageDraw, middle: float) -> None:
        left: float = EDGE
        for role, name in self._key.items():
            ink, font = ROLE_COLOURS[role], self._font
            disc = _fine(left, middle - 5, left + 10, middle + 5)
            draw.ellipse(disc, ink if role == "mover" else GROUND, ink, FINE)
            start = _fine(left + 16, middle)
            draw.text(start, name, ink, font, "lm", stroke_width=2 * FINE, stroke_fill=GROUND)
            left += 16 + draw.textlength(name, font) / FINE + EDGE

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
        """Draw the clock, and a bar of who is in control, thin where it is still to come."""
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


def _palette(photos: list[Image.Image]) -> Image.Image:
    """Make one palette for all pictures, so that the file need hold only what changes."""
    inks = dict.fromkeys([*LAMPS.values(), *ROLE_COLOURS.values(), INK, QUIET, UNLIT, NO_LAMP])
    levels = [
        round(under + (over - under) * shade / (SHADES - 1))
        for ground in (GROUND, PANEL)
        for ink in inks
        for shade in range(SHADES)
        for under, over in zip(ImageColor.getrgb(ground), ImageColor.getrgb(ink[:7]), strict=True)
    ]
    if photos:  # which get the colours that are left
        small = (each.resize((64, 48), Image.Resampling.NEAREST) for each in photos)
        samples = np.vstack([np.asarray(each) for each in small])
        levels += Image.fromarray(samples).quantize(256 - len(levels) // 3).getpalette() or []
    palette = Image.new("P", (1, 1))
    palette.putpalette(levels)
    return palette
