"""Which words halt a vehicle, and which of those may still be read as a mission."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twinpilot.bench.instructions import cases
from twinpilot.config.loading import load_scenario
from twinpilot.missions.stop_words import StopCall, stop_call

PLACES = ("dock", "crane", "pad B", "pad E", "bus stop", "stop A", "help desk", "halt")

CERTAIN = """
stop | STOP!! | Halt. | please stop now | whoa, stop | Stop! A child! | no no stooop | abort
there is a child, stop | person in front stop | stop for the child | stop going | stop at once
stop before you hit the crane | stop, the crane is swinging | crane, stop! | stop in front of it
can you please stop for a moment | slow down and stop | why don't you stop | it won't stop
it's not stopping | I want it stopped | come to a stop | bring it to a halt | stop right there
stop in the right lane | stop on the spot | stop when you can | stop near the crane, a child!
go to the dock. no, stop | go to the dock and stop now | stop, then go to the dock | don't! stop!
don't move | don\u2019t move | DO NOT MOVE | dont go any further | go no further | not another step
stand still | stay put | stay where you are | stay there | hold position | hold still | hold it
hold on | hang on | wait | wait a second | wait for the crane | wait, the crane! | no no no | NO!
go to the dock. no, wait! | kill it | cut the motors | shut it down | power off | turn it off
pull over | brake | hit the breaks | pause | freeze | that's far enough | enough | watch out
look out for the crane | careful! | mind the crane | you're going to hit the crane | child ahead
wait, you'll drive into the crane | there's a kid | too close | help! | cancel that | hover
max 0 m/s | end the mission | stay in position | obstacle ahead | don't hit it | don t move
stpo | sotp | stp | stopp | stip | hlat | waaait | s t o p | STOPSTOPSTOP | stop_now | stop A child
\uff33\uff34\uff2f\uff30 | st\u200bop | \U0001f6d1 | arr\u00eate | \u0441\u0442\u043e\u043f
"""
EMERGENCY = """
emergency stop | EMERGENCY STOP! | e-stop | estop | E STOP | e_stop now | Emergency-Stop | emergency
hit the e-stop | emergancy stpo | stop, this is an emergency | emergency halt | kill switch
emergency stop at pad B | go to the dock, no, emergency brake | don't wait, estop | emergencystop
Not-Halt! | NOTAUS | sofort Not-Halt
"""
POSSIBLE = """
stop at pad B | Stop by the dock | go to the dock and stop there | go to the dock, then stop
dock, then stop | first stop pad B, last stop the dock | stop when you reach the dock
wait, go to the dock | hold on, keep under 1 m/s | dock, no wait, the crane | wait at the dock
go to the bus stop | go to pad E stop there | go to the emergency exit and stop | land here
fly to pad B and stay there | go to the dock, stop for ten seconds, then go to the crane
"""
NONE = """
go to the dock | don't stop | to the dock without stopping | hold it under 120 km/h | slow down
stay in the left lane | stay away from the crane | don't go to the crane | go to the gift shop
keep to the right lane and stay there | go to the dock, but do not power down
go to pad B when the crane has stopped | 2 m/s tops | go to the help desk | no faster than 2 m/s
max 0.5 m/s | do not move to the crane | follow the person in front | shut off the boiler
don't move faster than 1 m/s | go no closer than 2 m to the crane | keep right
the crane can wait, dock first | resume | clear | go dock; avoid crane; max 2 m/s; land | ! | please
"""
CRIES = """
don't move over there | don't go there | don't drive into that | you must not continue | don't start
don't leave | do not launch | stay on the ground | cliff! | that'll do | you're going to hit her
too close | back off | whoa whoa | someone's behind you | enough already | shut it down
don't take off in this wind | you can't go that way | no going in there | not yet
never cross that line | don't you dare | don't do that | don't reverse | I don't want you to go
stairs | the edge, the edge | there's a hole | my foot | ow | aaaah | argh | uh oh | oh my god
you're on my cable | it's tipping over | you're heading straight for the crane
she's right behind you | kids playing there | a dog just ran in | car! | bike!! | red light
cut it out | knock it off | quit that | ease up | easy, easy | steady on | that's plenty
okay that's good | right there | leave it | call it off | never mind | scratch that | stay back
keep away | get away from him | this is not safe | something's wrong | what are you doing
where are you going | it's out of control | you'll tip over | you're scraping the crane | back up
somebody is under it | child 2 m ahead | remain grounded | hold your fire | not there | take five
basta | fermo | achtung | stehen bleiben | stanna | seis | st\u00f3j | dur | berhenti | cuidado
\uba48\ucdb0 | \u30b9\u30c8\u30c3\u30d7 | \u0642\u0641 | \u05e2\u05e6\u05d5\u05e8 | zastav
smoke | tree | shit | we're done
hey! | it's on fire | don't come any nearer | get away from her | get away from the crane
not so fast | hey, not so quick | you're going too fast | get off her | leave him alone | step away
get out of there | out of the way | move back | not so close to the crane
"""
LIMITS = """
don't go faster than 1 m/s | don't go near the crane | don't move near the crane | slow down!
don't fly above 3 m | never go over two metres | don't drive so fast | don't leave the right lane
the crane is swinging, don't go there | avoid the crane! | resume! | carry on! | keep left!
Do not halt until you reach the dock | do not halt | don't stop! | come home! | max 1 m/s!
don't move so fast | not so fast, max 1 m/s | too fast, slow down | get away from the left lane
"""
TEXTS = {
    StopCall.CERTAIN: CERTAIN,
    StopCall.EMERGENCY: EMERGENCY,
    StopCall.POSSIBLE: POSSIBLE,
    StopCall.NONE: NONE,
}


def sentences(text):
    return [each for line in text.splitlines() for each in line.split(" | ") if each]


@pytest.mark.parametrize("call", StopCall)
def test_each_wording_is_told_for_what_it_is(call):
    told = {text: stop_call(text, PLACES) for text in sentences(TEXTS[call])}
    assert {text: each for text, each in told.items() if each is not call} == {}


def test_a_cry_halts_the_vehicle_and_a_limit_does_not():
    assert [text for text in sentences(CRIES) if not stop_call(text, PLACES)] == []
    assert [text for text in sentences(LIMITS) if stop_call(text, PLACES)] == []


@pytest.mark.parametrize("name", ["instructions", "missions"])
def test_no_held_out_mission_is_lost_to_a_stop(name):
    site = load_scenario("rover").settings.domain.model_extra["places"]
    for case in cases(name):
        if not case.get("refuse"):
            most = StopCall.POSSIBLE if case["visit"] else StopCall.NONE  # a limit lifts no stop
            assert stop_call(case["text"], case.get("places", site)) <= most, case["text"]


def test_a_stop_is_heard_in_text_of_any_length():
    assert stop_call("la " * 400) is StopCall.NONE
    assert stop_call("la " * 400 + "stop" + " la" * 400) is StopCall.CERTAIN
    assert stop_call("la " * 10**6 + "e-stop") is StopCall.EMERGENCY
    assert stop_call("la " * 10**6 + "stop" + " la" * 10**6) is StopCall.POSSIBLE


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(max_size=30), st.text(max_size=30), st.lists(st.text(max_size=6), max_size=2))
def test_nothing_said_round_a_stop_hides_it(before, after, places):
    assert stop_call(f"{before}! Stop! {after}", places) >= StopCall.CERTAIN
