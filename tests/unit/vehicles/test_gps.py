"""The tie between odometry and a site in latitude and longitude, by MAVLink and by a NavSatFix."""

import cmath
import math
from types import SimpleNamespace

import numpy as np
import pytest
from support import at
from support.flying import LANDED, finish, fixes, last_change, ready
from support.peers.autopilot_telemetry import on_earth
from support.plans import HOME, circle, degrees, item, saved, spelt, waypoint

from twinpilot.runtime.earth import LatLon
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.site_frame import on_site, site_pose
from twinpilot.vehicles.topics.fixes import FixTopic

ROUTES = {"planner.proposer": "uniform"}


def truly_on_site(rig):
    lat, lon, _ = on_earth(rig.peer.airframe.position, 0)
    return rig.domain.settings.origin.east_north_m(lat * 1e-7, lon * 1e-7, "", "")


@pytest.mark.parametrize("name", ["px4", pytest.param("ardupilot", marks=pytest.mark.slow)])
def test_a_plan_is_flown_where_it_was_drawn(name, tmp_path):
    home = [*degrees(-2, 1), HOME[2]]
    items = waypoint(3, 0, 1.2), waypoint(3, 2, 0, command=21)
    keys = {"mission.plan": saved(tmp_path, *items, plannedHomePosition=home)}
    with ready(name, keys, open_field=True) as rig:
        rig.engage()
        rig.until(lambda: not rig.host.confirm(rig.now_ns))
        finish(rig)
        assert last_change(rig) == LANDED
        assert math.dist(rig.peer.place[:2], (3, 2)) < 0.4


def test_the_tie_is_right_kilometres_from_the_autopilots_origin_and_after_it_has_moved():
    with ready("px4", {"domain.origin": spelt(-500, 0)}, open_field=True) as rig:
        rig.peer.airframe.position = complex(0, 3000)  # where a sphere is 9 m out
        for _ in range(2):
            rig.run(2)
            assert math.dist(site_pose(rig.host.readings)[:2], truly_on_site(rig)) < 0.1
            rig.peer.estimator.origin += complex(40, 2000)
        assert math.dist(truly_on_site(rig), (3500, 0)) > 5


@pytest.mark.parametrize(
    ("origin", "why"),
    [
        ({"lat": HOME[1], "lon": HOME[0]}, "swapped"),
        (spelt(0, 80_000), "is 80 km from"),
        (spelt(0, 11_000), "is 11.0 km from"),
    ],
)
def test_a_site_that_is_far_from_the_vehicle_prevents_engaging(origin, why):
    with ready("px4", {"domain.origin": origin}) as rig:
        rig.until(lambda: why in rig.press("engage"))
        assert "site" in fixes(rig)


def test_a_place_near_the_vehicle_will_do_and_it_may_then_go_far():
    keys = {"domain.origin": spelt(0, 11_000), "domain.places": {"pad": spelt(0, 0)}}
    with ready("px4", keys, open_field=True) as rig:
        for _ in range(2):
            rig.run(2)
            assert "site" not in fixes(rig)
            rig.peer.airframe.position = complex(0, -6000)


@pytest.mark.parametrize(
    ("clear_east_m", "last", "why"),
    [
        (0, item(20), None),
        (30, item(20), "climb to 20 m at [0, 0]"),
        (0, waypoint(50, 9, 30), "climb to 30 m at [50, 0]"),
        (0, waypoint(50, 9, command=21), "descend from 20 m at [50, 9]"),
    ],
)
def test_a_drone_with_no_ranger_upward_changes_height_only_in_surveyed_air(
    tmp_path, clear_east_m, last, why
):
    keys = {"mission.plan": saved(tmp_path, waypoint(1, 0), waypoint(50, 0), last)}
    keys["domain.surveyed"] = {"centre": spelt(clear_east_m, 0), "radius": 10}
    with ready("px4", keys | ROUTES, open_field=True, rangers=("down",)) as rig:
        rig.engage()
        rig.run(1)
        assert (why or "Confirm it") in str(rig.told)
        assert ("Refused" in str(rig.told)) == bool(why)


@pytest.mark.parametrize("zones", [[], [circle(3000, 0, 100, inclusion=True)]])
def test_a_plan_for_another_field_is_refused(tmp_path, zones):
    home = [*degrees(3000, 0), HOME[2]]
    file = saved(tmp_path, waypoint(3010, 0, 1.2), item(20), plannedHomePosition=home, zones=zones)
    with ready("px4", {"mission.plan": file}) as rig:
        rig.engage()
        rig.run(1)
        assert "the vehicle is not well inside" in str(rig.told)
        assert not any(rig.peer.heard)


class Drive:
    """A robot whose odometry began at 30, -20 on the site, turned by 2 rad. Fixes come at 5 Hz."""

    def __init__(self, error_m=0.02):
        self.topic, self.error_m = FixTopic(LatLon(**spelt(0, 0))), error_m
        self.ticks, self.odometry, self.leap = 0, 0j, 0j
        self._rng = np.random.default_rng(0)

    @property
    def truth(self):
        return complex(30, -20) + cmath.rect(1, 2) * self.odometry

    def go(self, seconds, velocity=0j, status=0):
        for _ in range(round(seconds * 20)):
            self.ticks, self.odometry = self.ticks + 1, self.odometry + velocity / 20
            if self.ticks % 4 == 0 and status is not None:
                self.topic.receive(self._fix(status))
            self.topic.note_pose(
                at(self.ticks / 20), (self.odometry.real, self.odometry.imag, 0, 0)
            )

    def errors(self):
        readings = self.topic.readings(at(self.ticks / 20))
        x, y, _, yaw = on_site(readings, (self.odometry.real, self.odometry.imag, 0, 0))
        return abs(complex(x, y) - self.truth - self.leap), abs(yaw - 2)

    def _fix(self, status):
        place = self.truth + self.leap + complex(*self._rng.normal(0, self.error_m, 2))
        latitude, longitude = degrees(place.real, place.imag)
        sec, nanosec = divmod(at(self.ticks / 20), 10**9)
        return SimpleNamespace(
            header=SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec)),
            status=SimpleNamespace(status=status),
            latitude=latitude,
            longitude=longitude,
            position_covariance=np.eye(3).ravel() * self.error_m**2,
            position_covariance_type=2,
        )


@pytest.mark.parametrize(("error_m", "way_m", "most"), [(0.02, 3, (0.05, 0.02)), (2, 10, (2, 0.2))])
def test_the_odometrys_north_is_found_by_driving(error_m, way_m, most):
    drive = Drive(error_m)
    with pytest.raises(InputError, match="no fix message has come"):
        drive.errors()
    drive.go(way_m - 1, 1j)
    with pytest.raises(InputError, match=f"drive {way_m} m straight by hand"):
        drive.errors()
    drive.go(2, 1j)
    drive.go(5)
    assert np.less(drive.errors(), most).all()


@pytest.mark.parametrize(("status", "why"), [(-1, "has no fix"), (None, "fallen silent")])
def test_a_lost_fix_ends_the_tie_until_it_is_back(status, why):
    drive = Drive()
    drive.go(4, 1)
    drive.go(3, 1, status)
    with pytest.raises(InputError, match=why):
        drive.errors()
    drive.go(1)
    assert drive.errors()[0] < 0.1


def test_a_leap_is_ignored_at_first_and_then_the_tie_is_found_anew():
    drive = Drive()
    drive.go(4, 1)
    drive.leap = 20
    drive.go(1, 1)
    assert drive.errors()[0] == pytest.approx(20, abs=0.1)
    drive.go(2, 1)
    with pytest.raises(InputError, match="leapt away"):
        drive.errors()
    drive.go(7, 1)
    assert np.less(drive.errors(), 0.05).all()


def test_wheels_that_spin_give_no_tie():
    drive = Drive()
    for _ in range(80):
        drive.go(0.05, 1)
        drive.leap = complex(30, -20) - drive.truth
    with pytest.raises(InputError, match="do not move as far"):
        drive.errors()
