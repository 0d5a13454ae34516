"""A program may wait and stop, but a real call to stop is never read as one."""

import pytest
from support.sites import Site

from twinpilot.missions.calls import call_in
from twinpilot.missions.program import Names
from twinpilot.missions.stop_words import StopCall

NAMES = Names(
    ("dock", "crane", "north tower"),
    ("photo", "spray"),
    ("battery low", "person detected", "door open"),
)
CALLS = """
stop | wait | wait 5 s! | stop, take a photo of the crane | stop! the battery is low on this one
go to the dock and take a photo. no, stop | go to the dock and wait 5 s, no wait, stop now
there's a child at the dock, stop for 5 seconds | stop taking photos of the crane
stop spraying the crane | stop spraying, someone is at the dock | stop for the person
stop for that person on the left | person on the track, stop | stop there is a person on the track
don't move for 10 seconds, someone is at the dock | you'll hit the crane in 2 seconds, stop
you will hit the crane in two seconds | please stop, the battery is low for some reason
hey stop, the door is open on the left | halt the photo of the north tower
abort the photo run and don't go to the dock | for god's sake stop, a person
the battery is low, stop this time | stop going to the dock for 10 seconds
freeze for a minute, the crane is swinging | watch out for the person
stop if you can, there's a person | look out, the door is open on your left
stop before you spray the crane | don't move while I take a photo of the crane
if the battery is low come home. no, stop | when the door is open stop, there's a child
"""
PROGRAMS = """
wait 5 s; go dock | wait for door open; go dock | go dock { wait 5 s; do photo }
wait ten seconds and then take a photo | stop if the battery is low
whenever you see a person, stop | wait until the door opens, then go to the crane
visit the dock and the crane, with a photo at each stop
fly to the north tower, hold for 20 seconds and take a picture
"""


def sentences(text):
    return [each for line in text.splitlines() for each in line.split(" | ") if each]


def test_a_call_to_stop_stays_one_whatever_it_names():
    assert [text for text in sentences(CALLS) if call_in(text, NAMES) < StopCall.CERTAIN] == []


def test_the_waits_and_stops_of_a_program_are_read():
    assert [text for text in sentences(PROGRAMS) if call_in(text, NAMES) > StopCall.POSSIBLE] == []


@pytest.mark.parametrize("text", sentences(PROGRAMS))
def test_no_program_hides_an_emergency_or_a_cry(text):
    assert call_in(f"{text}. emergency stop", NAMES) is StopCall.EMERGENCY
    assert call_in(f"{text}. no, stop", NAMES) is StopCall.CERTAIN
    assert call_in(f"stop, {text}", NAMES) is StopCall.CERTAIN


def test_words_that_may_be_a_call_halt_the_vehicle_unless_they_are_accepted():
    site = Site().order("go B").run(1)
    site.refusal("wait 5 s; go A; avoid A")
    assert site.run(20).done == []
    assert site.order("wait 5 s; go A").run(20).done == ["A"]
