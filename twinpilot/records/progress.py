"""A mission's progress, as the report and the animation show it: its legs, its news and photos."""

from __future__ import annotations

import base64
from collections.abc import Callable
from io import BytesIO
from typing import Any

from PIL import Image

from twinpilot.missions.wording import read_limits
from twinpilot.records.episodes import Leg, Snapshot, Timeline, TimelineItem
from twinpilot.records.frames import clipped, event_caption
from twinpilot.records.pictures import Pictures
from twinpilot.records.preferences import Remark
from twinpilot.runtime.types import Briefing, Mission, Progress, Signal, SkillResult

JPEG_URI = "data:image/jpeg;base64,"

Time = Callable[[int], float | None]


def legs_of(timeline: Timeline, pictures: Pictures, t: Time) -> dict[str, Any]:
    """Give each leg with the position of its `limits`, which many legs share."""
    legs = [(now_ns, item) for now_ns, item in timeline if isinstance(item, Leg)]
    distinct = {each: at for at, each in enumerate(dict.fromkeys(leg.limits for _, leg in legs))}
    return {
        "legs": [
            {"t": t(now_ns), "text": clipped(leg.text), "limits": distinct[leg.limits]}
            for now_ns, leg in legs
        ],
        "limits": [_shown(each, pictures) for each in distinct],
    }


def _shown(limits: Mission, pictures: Pictures) -> dict[str, Any]:
    text = clipped(read_limits(limits))
    return {"text": text, "avoid": limits.avoid, "shapes": pictures.zones(limits)}


def news_of(timeline: Timeline, t: Time) -> list[dict[str, Any]]:
    """List what was said and what the mission then did. News that is `routine` went to plan."""
    told = [
        (now_ns, item)
        for now_ns, item in timeline
        if isinstance(item, Briefing | Progress | SkillResult | Signal | Snapshot | Remark)
    ]
    # Under the stepped clock, cause and effect have the same time in different streams.
    told.sort(key=lambda pair: (pair[0], _rank(pair[1])))
    return [
        {"t": t(now_ns), "text": event_caption(item), "routine": _is_routine(item)}
        | ({"photo": _uri_of(item.jpeg)} if isinstance(item, Snapshot) and item.jpeg else {})
        for now_ns, item in told
    ]


def photo_in(uri: str) -> Image.Image:
    return Image.open(BytesIO(base64.b64decode(uri.removeprefix(JPEG_URI)))).convert("RGB")


def _uri_of(jpeg: bytes) -> str:
    return JPEG_URI + base64.b64encode(jpeg).decode()


def _rank(item: TimelineItem) -> int:
    return -1 if isinstance(item, Briefing) else int(isinstance(item, Snapshot))


def _is_routine(item: TimelineItem) -> bool:
    if isinstance(item, Progress):
        return not (item.cause or item.failure)
    if isinstance(item, Briefing):
        return not (item.repairs or item.refusal)
    if isinstance(item, SkillResult):
        return item.success and not item.text
    return isinstance(item, Snapshot | Remark)
