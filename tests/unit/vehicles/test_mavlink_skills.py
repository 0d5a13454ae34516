"""Skills that are MAVLink commands, and the battery's reading, against the test autopilot."""

import math
from contextlib import contextmanager

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from support.flying import DRONES, LANDED, asked, finish, last_change, ready
from support.peers.autopilot import SYSTEM
from support.peers.autopilot_firmware import ACCEPTED, DENIED, DIGICAM, IN_PROGRESS, TRY_LATER
from support.peers.autopilot_wire import Speaker

from twinpilot.config.hosts import preflight
from twinpilot.config.loading import load_scenario
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.types import Progress, SkillCall
from twinpilot.vehicles.mavlink.payload import PAYLOAD_COMMANDS

CAMERAS = {"px4": {"TRIG_MODE": 1}, "ardupilot": {"CAM1_TYPE": 1}}
SKILLS = {
    "photo": {"timeout": 1},
    "drop": {"mavlink": "DO_GRIPPER", "params": [1, 0], "timeout": 4},
    "spray": {"mavlink": "MAV_CMD_DO_SPRAYER", "params": [1]},
    "capture": {"mavlink": "IMAGE_START_CAPTURE", "params": [0, 0, 1]},
    "lamp": {"mavlink": "DO_SET_ACTUATOR", "params": [1]},
}
SET_ACTUATOR, GRIPPER, SPRAYER, CAPTURE = 187, 211, 216, 2000


@contextmanager
def engaged(name="ardupilot", settings=()):
    with ready(name, {"mission.skills": SKILLS, **dict(settings)}, **CAMERAS[name]) as rig:
        rig.engage()
        yield rig


def call(rig, skill, serial=1):
    rig.vehicle.start(SkillCall(rig.host.episode, serial, skill), rig.now_ns)


def result(rig):
    """Steps the link alone, since the host would pass the result on to the pilot."""
    for _ in range(1000):
        if results := rig.vehicle.results(rig.now_ns):
            return results[0].success, results[0].text
        pass_time(rig, 0.025)
    raise AssertionError("no result came")


def pass_time(rig, seconds):
    for _ in range(round(seconds / 0.025)):
        rig.gate_dies(0.025)
        rig.vehicle.poll(rig.now_ns)


def acknowledge(rig, command, answer, component=1, to=191):
    speak = rig.peer.speak if component == 1 else Speaker(SYSTEM, component)
    rig.peer.send(speak("COMMAND_ACK", command=command, result=answer, system=SYSTEM, component=to))


def answering(rig, *answers, component=1):
    """The payload gives these answers, one for each command. None is one that is lost."""
    left = iter(answers)

    def answer(message):
        if (each := next(left, None)) is not None:
            acknowledge(rig, message.command, each, component)

    rig.peer.payloads[component] = answer


@pytest.mark.parametrize("name", DRONES)
def test_the_shipped_photo_is_taken_and_a_low_battery_brings_it_home(name):
    settings = {"domain.places": {"a": [2, 0], "b": [2, 2]}}
    with ready(name, settings, open_field=True, **CAMERAS[name]) as rig:
        firmware = rig.peer.firmware
        rig.engage()
        rig.say(
            "repeat 2 { go a; do photo; go b; do photo }; whenever battery low { go home; land }"
        )
        rig.until(lambda: firmware.photos == 2, seconds=30)
        assert math.dist(rig.peer.place[:2], (2, 2)) < 0.5
        firmware.battery = 0.28
        finish(rig)
        assert (last_change(rig), firmware.photos, len(asked(rig, DIGICAM))) == (LANDED, 2, 2)
        assert math.dist(rig.peer.place, (0, 0, 0)) < 0.5


def test_a_lost_answer_takes_no_second_photo_and_the_mission_says_so():
    with engaged("px4") as rig:
        rig.peer.acks_to_lose = 1
        rig.say("do photo")
        rig.run(2)
        told = [each.failure for each in rig.told if isinstance(each, Progress) and each.failure]
        assert told == ["'photo' failed (no answer came, and it may have been done)"]
        assert rig.peer.firmware.photos == len(asked(rig, DIGICAM)) == 1


@pytest.mark.parametrize(
    ("skill", "answers", "sent", "expected"),
    [
        ("drop", [DENIED], 1, (False, "the command was denied")),
        ("drop", [TRY_LATER, TRY_LATER, ACCEPTED], 3, (True, "")),
        ("drop", [TRY_LATER] * 9, 7, (False, "the command was rejected for now")),
        ("drop", [TRY_LATER, None], 2, (False, "no answer came, and it may have been done")),
        ("drop", [IN_PROGRESS], 1, (False, "it did not finish in time, and it may have been done")),
        ("spray", [None, None, ACCEPTED], 3, (True, "")),
    ],
)
def test_a_command_is_repeated_only_where_that_cannot_do_it_twice(skill, answers, sent, expected):
    with engaged() as rig:
        answering(rig, *answers)
        call(rig, skill)
        assert result(rig) == expected
        commands = asked(rig, GRIPPER) + asked(rig, SPRAYER)
        assert [each.confirmation for each in commands] == list(range(sent))


def test_a_command_in_progress_ends_only_with_its_own_last_answer():
    with engaged() as rig:
        answering(rig, IN_PROGRESS)
        call(rig, "spray")
        pass_time(rig, 0.1)
        acknowledge(rig, GRIPPER, ACCEPTED)
        acknowledge(rig, SPRAYER, ACCEPTED, component=100)
        acknowledge(rig, SPRAYER, ACCEPTED, to=190)
        pass_time(rig, 1.5)
        assert (rig.vehicle.results(rig.now_ns), len(asked(rig, SPRAYER))) == ([], 1)
        acknowledge(rig, SPRAYER, ACCEPTED)
        assert result(rig) == (True, "")


def test_a_late_answer_is_not_taken_for_the_next_calls():
    with engaged() as rig:
        answering(rig, None, ACCEPTED, DENIED)
        call(rig, "spray")
        assert result(rig) == (True, "")
        call(rig, "spray", serial=2)
        pass_time(rig, 0.05)
        acknowledge(rig, SPRAYER, ACCEPTED)
        assert result(rig) == (False, "the command was denied")


def test_nothing_is_repeated_after_a_takeover():
    with engaged() as rig:
        answering(rig, TRY_LATER, ACCEPTED)
        call(rig, "drop")
        rig.run(0.1)
        rig.peer.take_over()
        rig.run(1.5)
        assert (rig.host.mode, len(asked(rig, GRIPPER))) == ("taken_over", 1)


def test_a_camera_of_its_own_gets_numbered_captures_and_the_autopilot_the_rest():
    with engaged("px4", {"vehicle.camera": 100}) as rig:
        answering(rig, ACCEPTED, ACCEPTED, component=100)
        answering(rig, ACCEPTED)
        for serial, skill in enumerate(["capture", "capture", "lamp"]):
            call(rig, skill, serial)
            assert result(rig) == (True, "")
        captures = [(each.component, *each.p[2:4]) for each in asked(rig, CAPTURE)]
        assert captures == [(100, 1, 1), (100, 1, 2)]
        (lamp,) = asked(rig, SET_ACTUATOR)
        assert (lamp.component, lamp.p[0], lamp.p[6]) == (1, 1, 0)
        assert all(map(math.isnan, lamp.p[1:6]))


def test_the_commands_have_the_specifications_numbers():
    for name, kind in PAYLOAD_COMMANDS.items():
        assert getattr(mavlink, f"MAV_CMD_{name}") == kind.number


@pytest.mark.parametrize(
    ("name", "settings", "skill", "why"),
    [
        ("px4", {}, {"mavlink": "NAV_TAKEOFF"}, "mavlink.*only the gate may move the vehicle"),
        ("px4", {}, {"mavlink": "DO_MOUNT_CONTROL"}, "not among the payload's commands"),
        ("px4", {"vehicle": "pybullet"}, {"mavlink": "DO_SET_MODE"}, "not among the payload's"),
        ("px4", {}, {"mavlink": "DO_GRIPER"}, "did you mean 'DO_GRIPPER'"),
        ("px4", {}, {"mavlink": "DO_WINCH", "params": [1e39]}, "params.*should be within"),
        ("turtlebot", {}, {"mavlink": "DO_GRIPPER"}, "has no MAVLink link"),
    ],
)
def test_a_command_that_may_not_or_cannot_be_sent_is_refused_at_load(name, settings, skill, why):
    with pytest.raises(InputError, match=rf"mission\.skills\.drop.*{why}"):
        preflight(load_scenario(name, {**settings, "mission.skills.drop": skill}), 0)


def test_the_battery_is_read_from_either_message_while_it_is_known():
    def battery_after(seconds):
        rig.run(seconds)
        return rig.host.readings.get("battery", [None])[0]

    with ready("px4") as rig:
        firmware = rig.peer.firmware
        firmware.battery = 0.62
        assert battery_after(1.5) == 0.62
        reports = firmware.reports
        status = reports["SYS_STATUS"]
        reports["SYS_STATUS"] = lambda firmware: status(firmware) | {"percent": -1}
        assert {battery_after(0.1) for _ in range(12)} == {0.62}
        firmware.streams.remove(147)
        assert battery_after(5.5) is None
        reports["SYS_STATUS"], firmware.battery = status, 1.05
        assert battery_after(0.5) == 1
        reports["SYS_STATUS"] = lambda firmware: status(firmware) | {"percent": -1}
        assert battery_after(0.5) is None
