"""Small roads for the envelope of duties, and views of a lane that are written out by hand."""

import math

import numpy as np

from twinpilot.domains import highway
from twinpilot.domains.highway.lanes.geometry import line_through
from twinpilot.domains.highway.lanes.network import Place
from twinpilot.domains.highway.rss import survey
from twinpilot.domains.highway.rss.envelope import RssEnvelope

# The car of the `motorway` scenario, which is 5 m by 2 m.
CAR = {
    "envelope": "rss",
    "actions": ["left", "keep", "right", "faster", "slower", "brake"],
    "speeds": list(range(0, 31, 2)),
    "period": 0.2,
    "acceleration": 2.5,
    "braking": 6,
    "grip": 4,
    "margin": 2,
    "horizon": 8,
}


def lane(name, *points, **keys):
    return {"name": name, "points": points, **keys}


class Road:
    """Its network is built once. Its envelope is made anew each time, so that mutants reach it."""

    def __init__(self, *lanes, **block):
        self.domain = highway.build(CAR | ({"road": lanes} if lanes else {}) | block)
        self.network, self.rules = self.domain.envelope.network, self.domain.envelope.rules

    def envelope(self, **changes):
        return RssEnvelope(self.domain.settings.model_copy(update=changes), self.network)

    def vehicles(self, *rows):
        return survey.vehicles_of(self.network, table(*rows))

    def survey(self, *rows, number=0, **changes):
        vehicles = self.vehicles(*rows)
        place = survey.place_for(self.network, vehicles[0], number)
        return survey.survey(rules(**changes), self.network, vehicles, place)


def table(*rows):
    """Fill up rows of x, y, vx, vy, length and width, for ordinary cars that stand."""
    return np.array([(*row, *(0, 0, 0, 0, 5, 2)[len(row) :]) for row in rows], float)


STRAIGHT = Road()


def rules(**changes):
    return STRAIGHT.rules._replace(**{name: float(value) for name, value in changes.items()})


def records(kind, rows):
    made = np.zeros(len(rows), kind)
    for record, fields in zip(made, rows, strict=True):
        for name, value in fields.items():
            record[name] = value
    return made


def view(*others, limits=(), end_m=900.0, windows=(), **car):
    """Make the survey of a 4 m lane. `limits` are pairs of a distance ahead and a top speed."""
    line = line_through([(x, 0) for x in (0, *(100 + at for at, _ in limits), 1000)])
    line["top_mps"][:-1] = [math.inf, *(mps for _, mps in limits)]
    sized = [{"half_length": 2.5, "half_width": 1} | each for each in (car, *others)]
    sightings, windows = records(survey.SIGHTING, sized), records(survey.WINDOW, windows)
    return survey.Survey(Place(0, 0, 100.0, 0.0, 0.0), line, 4.0, end_m, 2.0, sightings, windows)
