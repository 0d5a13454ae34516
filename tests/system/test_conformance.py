"""What every real vehicle has to do, over its real link."""

import importlib
from contextlib import closing

import pytest
from support.rig import Rig

from twinpilot.runtime.engagement import Mode, ModeChange
from twinpilot.runtime.types import Command

# Each module's `peer(kind)` gives one that stands in open space, ready to be engaged.
PEERS = {
    "support.peers.plain": ["plain"],
    "support.peers.autopilot": ["px4", "ardupilot", "ardupilot-rover"],
    "support.peers.can_car": ["can"],
    "support.peers.ros": ["twist", "twist_stamped", "ackermann"],
}


@pytest.fixture(params=[(m, kind) for m in PEERS for kind in PEERS[m]], ids=lambda each: each[1])
def rig(request):
    module, kind = request.param
    if module == "support.peers.ros":
        request.getfixturevalue("car_messages" if kind == "ackermann" else "ros")
    with closing(Rig(importlib.import_module(module).peer(kind))) as rig:
        yield rig


def set_off(rig):
    rig.engage()
    rig.run(0.2)
    rig.head_for(20, 0)
    rig.until(lambda: sum(rig.peer.heard) > 10, seconds=20)


def take_over_under_way(rig):
    set_off(rig)
    rig.peer.take_over()
    rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
    rig.run(0.1)
    rig.peer.heard.clear()


def test_nothing_is_sent_in_standby_or_in_shadow_or_on_leaving_them(rig):
    rig.until(lambda: not rig.press("shadow"))
    rig.step()
    rig.head_for(20, 0)
    rig.run(1)
    assert any(any(command.setpoint) for command in rig.events(Command, "gate"))
    assert [rig.press(button) for button in ("stop", "clear")] == ["", ""]
    rig.run(0.2)
    rig.leave()
    assert rig.peer.heard == []


@pytest.mark.parametrize("how", ["disengage", "exit"])
def test_leaving_while_engaged_sends_a_stop_and_then_nothing(rig, how):
    set_off(rig)
    if how == "disengage":
        rig.press(how)
        rig.run(0.25)
    else:
        rig.leave()
    heard = list(rig.peer.heard)
    assert (heard[0], heard[-1]) == (False, False)
    rig.leave()
    assert rig.peer.heard == heard


def test_a_takeover_silences_it_until_a_person_clears_it_and_engages(rig):
    take_over_under_way(rig)
    rig.peer.hand_back()
    rig.run(2)
    assert "clear it first" in rig.press("engage")
    assert rig.press("clear") == ""
    rig.run(0.5)
    assert rig.peer.heard == []
    rig.engage()


def test_a_takeover_is_not_undone_by_a_stop_or_by_leaving(rig):
    take_over_under_way(rig)
    rig.press("stop")
    rig.run(0.3)
    rig.leave()
    assert rig.peer.heard == []


def test_an_emergency_stop_holds_the_vehicle_and_latches(rig):
    set_off(rig)
    rig.press("stop")
    rig.run(0.1)
    rig.peer.heard.clear()
    rig.run(1)
    assert len(rig.peer.heard) > 10
    assert not any(rig.peer.heard)
    assert all("clear it first" in rig.press(button) for button in ("engage", "disengage"))


def test_a_backup_that_lasts_stops_the_vehicle_and_lets_go(rig):
    set_off(rig)
    rig.pilot_hangs = True
    rig.until(lambda: rig.host.mode is Mode.TAKEN_OVER)
    assert str(rig.events(ModeChange)[-1]) == "taken_over (backup_lasted: proposal_timeout)"
    rig.pilot_hangs = False
    rig.run(0.1)
    heard = list(rig.peer.heard)
    rig.run(1)
    assert (rig.peer.heard, heard[-1]) == (heard, False)
