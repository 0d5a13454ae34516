"""What the gate and its host tell a domain's monitor, and what they do with its answers."""

import pytest
from support import at

from safety import track
from safety.bench import Bench
from safety.track import LANE, new_gate, proposal, seen, showing, tick
from twinpilot.runtime.types import MEASURED, Command, Reset, State


@pytest.fixture
def checks():
    return []


@pytest.fixture
def domain(checks):
    class Noting(track.Gauge):
        def check(self, readings, sent, stamp_s, now_s):
            checks.append((readings, list(sent), stamp_s, now_s))
            return super().check(readings, sent, stamp_s, now_s)

    return track.build(monitor=Noting, sensor_monitor=track.SensorMonitor, counts_in_flight=True)


def answer(gate, readings, seconds):
    command = gate.handle(State(0, at(seconds), readings), at(seconds))
    return command or gate.handle(proposal((3.0,), at(seconds)), at(seconds))


def test_a_contradiction_gives_the_backup_and_lasts_while_readings_stand_in(domain):
    gate, doubtful = new_gate(domain), showing(doubt="stuck")
    states = [seen(), doubtful, showing(contradiction="wrong sign"), doubtful, {}, seen()]
    commands = [answer(gate, each, index / 10) for index, each in enumerate(states)]
    assert [each.detail for each in commands] == ["", "", "wrong sign", "wrong sign", "blind", ""]
    assert [each.setpoint[0] for each in commands] == [3, 3, 0, 0, 0, 3]


def test_only_readings_that_are_believed_are_checked(domain, checks):
    gate = new_gate(domain)
    for index, each in enumerate([seen(), showing(doubt="stuck"), seen(), {}]):
        answer(gate, each, index / 10)
    assert [stamp_s for _, _, stamp_s, _ in checks] == pytest.approx([0, 0.2])


def test_they_come_as_sensed_with_what_is_remembered(domain, checks):
    new_gate(domain).handle(State(0, at(2), showing(stamps=[9])), at(7))
    new_gate(domain).handle(State(0, at(2), seen()), at(7))
    assert [readings["stamps"].tolist() for readings, *_ in checks] == [[9], [2]]


def test_both_clocks_count_from_the_episodes_first_state(domain, checks):
    gate = new_gate(domain)
    for stamp_s, now_s in [(2, 7), (3, 9)]:
        gate.handle(State(0, at(stamp_s), seen()), at(now_s))
    assert [each[2:] for each in checks] == [(0, 0), (1, 2)]


@pytest.mark.parametrize(("last_s", "kept_s"), [(5, [0, 1, 4]), (5.01, [1, 4.01])])
def test_the_commands_of_the_last_four_seconds_come_with_them(domain, checks, last_s, kept_s):
    gate = new_gate(domain)
    for seconds in (1, 2, last_s, 6):
        tick(gate, seen(), (3.0,), seconds)
    assert checks[-1][1] == [(pytest.approx(each), (3, LANE)) for each in kept_s]


def test_the_envelope_counts_with_what_is_measured_and_the_command_carries_it(domain):
    gate, envelope = new_gate(domain, actuation_delay=0.05), domain.envelope
    assert tick(gate, seen(), (1.0,), 1).measured == ()
    assert (envelope.timing.delay_s, MEASURED in envelope.situation.readings) == (0.05, False)
    assert tick(gate, showing(delay=0.4), (2.0,), 1.1).measured == (0.4,)
    assert envelope.timing.delay_s == 0.4
    assert envelope.timing.in_flight == ((pytest.approx(0.3), (1, LANE)),)
    assert envelope.situation.readings[MEASURED].tolist() == [0.4]


def test_a_gate_that_is_off_monitors_nothing(domain):
    command = answer(new_gate(domain, enabled=False), showing(contradiction="x", delay=1), 0)
    assert (command.reason, command.measured) == ("unchecked", ())


def test_an_episode_begins_from_the_figures_that_it_is_given(domain):
    gate = new_gate(domain)
    gate.handle(Reset(0, measured=(0.4,)), 0)
    assert tick(gate, seen(), (3.0,)).measured == (0.4,)


def test_the_host_carries_them_from_one_spell_of_driving_to_the_next(domain):
    bench = Bench(monitor=domain.monitor).driving()
    bench.readings = showing(delay=0.4)
    bench.run(0.1)
    bench.press("disengage")
    bench.readings = seen()
    assert [each.measured for each in bench.driving().heard(Command)] == [(), (0.4,), (0.4,)]


@pytest.mark.parametrize(("button", "obeyed"), [("engage", True), ("shadow", False)])
def test_in_shadow_neither_monitor_hears_of_the_commands(domain, checks, button, obeyed):
    in_force = []

    class Noting(track.SensorMonitor):
        def doubt(self, readings, setpoint, stamp_s):
            in_force.append(setpoint)
            return ""

    bench = Bench(monitor=domain.monitor, sensor_monitor=Noting).ready()
    bench.press(button)
    bench.run(0.2)
    assert (bool(checks[-1][1]), any(in_force)) == (obeyed, obeyed)
