"""Writes plans as QGroundControl saves them, from metres east and north of a home near Zurich."""

import json
import math

HOME = (47.397742, 8.545594, 489.0)
NORTH_M, EAST_M = 111_178.6, 75_489.6  # in a degree there, on WGS 84


def degrees(east_m, north_m):
    return [HOME[0] + north_m / NORTH_M, HOME[1] + east_m / EAST_M]


def spelt(east_m, north_m):
    return dict(zip(("lat", "lon"), degrees(east_m, north_m), strict=True))


def item(command, *params, frame=2, **fields):
    padded = [*params, *[0] * (7 - len(params))]
    fields = {"autoContinue": True, "command": command, "frame": frame, "params": padded} | fields
    return fields | {"type": "SimpleItem"}


def waypoint(east_m, north_m, up_m=20, *, hold_s=0, yaw=None, command=16, frame=3):
    return item(command, hold_s, 0, 0, yaw, *degrees(east_m, north_m), up_m, frame=frame)


def survey(*items, kind="survey"):
    transects = {"Items": list(items), "version": 2}
    return {"TransectStyleComplexItem": transects, "complexItemType": kind, "type": "ComplexItem"}


def polygon(*corners, inclusion):
    return {"inclusion": inclusion, "polygon": [degrees(*each) for each in corners], "version": 1}


def circle(east_m, north_m, radius_m, *, inclusion):
    disc = {"center": degrees(east_m, north_m), "radius": radius_m}
    return {"circle": disc, "inclusion": inclusion, "version": 1}


def plan(*items, zones=(), **fields):
    flat = (
        inner
        for each in items
        for inner in each.get("TransectStyleComplexItem", {"Items": [each]})["Items"]
    )
    for number, each in enumerate(flat, 1):
        each["doJumpId"] = number
    mission = {"cruiseSpeed": 15, "firmwareType": 12, "hoverSpeed": 5, "vehicleType": 2}
    mission |= {"items": list(items), "plannedHomePosition": list(HOME), "version": 2} | fields
    fence = {f"{kind}s": [each for each in zones if kind in each] for kind in ("circle", "polygon")}
    return {
        "fileType": "Plan",
        "geoFence": fence | {"version": 2},
        "mission": mission,
        "version": 1,
    }


def saved(folder, *items, **options):
    file = folder / "flight.plan"
    file.write_text(json.dumps(plan(*items, **options), indent=4))
    return file


def is_at(place, *expected):
    return math.dist(place, expected) < 0.05
