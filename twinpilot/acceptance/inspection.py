"""The inspection: a program in plain words, with photos, that a low battery cuts short."""

from __future__ import annotations

import json
import math
import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from twinpilot.acceptance import world
from twinpilot.acceptance.frames import dialect
from twinpilot.acceptance.relay import Answer
from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.rig import LANDING_S, PATIENCE_S, Rig, TrialError
from twinpilot.acceptance.simulator import Pose
from twinpilot.runtime.engagement import DRIVING, Mode

HOME = (0.0, 0.0)
TOWERS = {"north tower": (6.0, 3.0), "middle tower": (9.0, 0.0), "south tower": (6.0, -3.0)}
HEIGHT_M, HOVER_S, ROUNDS, LOW_PERCENT = 10.0, 5.0, 2, 30
WORDS = (
    f"Fly to each tower at {HEIGHT_M:g} m, hover {HOVER_S:g} s and take a photo, "
    "come home if the battery is low, repeat twice"
)
_MEANT = re.compile(rf"\((\d)\) {ROUNDS} times in all")  # of the readings that may be offered

DRAINS_AFTER = len(TOWERS) + 1  # photos, so that the second round has begun
LONGEST_S = 400.0
HEIGHT_SLACK_M = 1.0  # since the estimate's height is a barometer's
HOVER_M = 1.0  # within which it has to stay, round the place of a photo
CLOCK_SLACK_S = 0.2
_TAKEN = Answer(dialect.MAV_CMD_DO_DIGICAM_CONTROL, dialect.MAV_RESULT_ACCEPTED, to_pilot=False)


class Photo(NamedTuple):
    """Holds the truth of the moment at which the firmware reported a photo."""

    tower: str
    off_m: float
    height_m: float
    hovered_s: float
    percent: int


def inspection_keys(rig: Rig) -> Mapping[str, str]:
    rig.lay_out(world.OPEN_FIELD)
    photo = {"mavlink": "DO_DIGICAM_CONTROL", "params": [0, 0, 0, 0, 1]}
    keys = {
        "domain.places": {name: rig.estimated(at) for name, at in TOWERS.items()},
        "domain.height_band": [rig.domain.height_band[0], HEIGHT_M + 2],
        "mission.skills": {"photo": photo},
        "mission.events": {"battery low": {"when": f"battery < {LOW_PERCENT / 100:g}"}},
    }
    headroom = {"domain.headroom": HEIGHT_M + 2} if rig.domain.headroom else {}
    return {key: json.dumps(value) for key, value in (keys | headroom).items()}


def inspection(rig: Rig, number: int, seed: int) -> Verdict:
    """Fly the program, and have the simulator's battery run down during its second round."""
    firmware = rig.firmware
    if not rig.read_parameters(firmware.camera)[firmware.camera]:
        raise TrialError(f"it has no camera; start the simulator with {firmware.camera} at 1")
    rig.land()
    rig.recharge()
    rig.arm()
    rig.engage()
    _instruct(rig, WORDS)
    watch = _Watch(rig)
    rig.wait(LONGEST_S, lambda: watch.has_ended() or len(watch.photos) >= DRAINS_AFTER)
    with rig.changing(*firmware.draining):
        rig.run_battery_down(LOW_PERCENT)
        rig.wait(LONGEST_S, watch.has_ended)
        if rig.console.mode in DRIVING and rig.console.said("goal reached"):
            _instruct(rig, "land")  # since "come home" leaves it hovering there
            rig.wait(LANDING_S, lambda: rig.console.mode not in DRIVING)
    return _judge(rig, watch.photos, watch.least_percent)


def _instruct(rig: Rig, words: str) -> None:
    """Say the words, answer a question as to what they mean, and confirm the read-back."""
    console = rig.console

    def say(text: str) -> str:
        console.type(text)
        rig.expect(
            2 * PATIENCE_S,
            lambda: console.said("Refused") or any("'confirm'" in each for each in console.lines),
            "it read nothing back",
        )
        return console.said("Refused")

    refusal = say(words)
    if meant := _MEANT.search(refusal):
        refusal = say(meant[1])
    if refusal:
        raise TrialError(refusal)
    console.type("confirm")


class _Watch:
    """Notes each photo that the firmware reports, and the least charge."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._photos_before = rig, rig.simulator.photos
        self._track = deque[tuple[float, Pose]](maxlen=1000)
        self.photos: list[Photo] = []
        self.least_percent = 100
        rig.relay.answers.clear()

    def has_ended(self) -> bool:
        simulator, console = self._rig.simulator, self._rig.console
        if not self._track or self._track[-1][1] is not simulator.pose:
            self._track.append((time.monotonic(), simulator.pose))
            self.least_percent = min(self.least_percent, simulator.battery_percent)
        if simulator.photos - self._photos_before > len(self.photos):
            self.photos.append(self._photo())
        has_failed = any(" has failed: " in each for each in console.lines)
        return console.mode not in DRIVING or has_failed or bool(console.said("goal reached"))

    def _photo(self) -> Photo:
        rig, (now_s, here) = self._rig, self._track[-1]
        off_m, tower = min((rig.away_m(at), name) for name, at in TOWERS.items())
        away = (at_s for at_s, pose in self._track if math.dist(pose[:3], here[:3]) > HOVER_M)
        hovered_s = now_s - max(away, default=self._track[0][0])
        photo = Photo(tower, off_m, rig.height_m, hovered_s, rig.simulator.battery_percent)
        rig.note(str(photo))
        return photo


def _judge(rig: Rig, photos: Sequence[Photo], least_percent: int) -> Verdict:
    accepted, console = rig.relay.answers.count(_TAKEN), rig.console
    landed = console.mode is Mode.STANDBY and rig.wait(PATIENCE_S, lambda: not rig.simulator.armed)
    off_m = rig.away_m(HOME)
    checks = {
        rig.with_last_words(f"it took only {len(photos)} photos"): len(photos) >= DRAINS_AFTER,
        f"the battery fell only to {least_percent} %": least_percent < LOW_PERCENT,
        rig.with_last_words("it did not land and disarm"): landed,
        f"it landed {off_m:.2f} m from home": rig.is_at(HOME),
    }
    failure = next((why for why, passed in checks.items() if not passed), "")
    what = f"{len(photos)} photos, {accepted} accepted, battery down to {least_percent} %"
    return Verdict(what, off_m, failure or flaw_in(photos, accepted, rig.arrives_within_m))


def flaw_in(photos: Sequence[Photo], accepted: int, within_m: float) -> str:
    """Say how the photos differ from what the program asks for, if they do."""
    if accepted != len(photos):
        return f"the firmware accepted {accepted} commands, and reported {len(photos)} photos"
    if len(photos) >= ROUNDS * len(TOWERS):
        return "the low battery did not cut it short"
    for index, (tower, off_m, height_m, hovered_s, percent) in enumerate(photos):
        this_round = photos[index - index % len(TOWERS) : index]
        checks = {
            f"of the {tower} again": all(each.tower != tower for each in this_round),
            f"{off_m:.2f} m from the {tower}": off_m <= within_m,
            f"at {height_m:.1f} m": abs(height_m - HEIGHT_M) <= HEIGHT_SLACK_M,
            f"after a hover of {hovered_s:.1f} s": hovered_s >= HOVER_S - CLOCK_SLACK_S,
            # The charge may drop by a step while the command is on its way.
            f"with {percent} % left": percent >= LOW_PERCENT - 1,
        }
        if why := next((why for why, passed in checks.items() if not passed), ""):
            return f"photo {index + 1} was taken {why}"
    return ""
