"""The envelope for thrust and body rates, and the gate round it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import at
from support.rooms import Room, mover, pole, wall

from safety.track import new_gate, proposal, tick
from twinpilot.domains.navigation.rates.control import track
from twinpilot.domains.navigation.rates.envelope import GRAZE_M2, Harm, blend
from twinpilot.domains.navigation.rates.model import flight_in
from twinpilot.runtime.domain import Timing
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, HOLD, HOVER
from twinpilot.runtime.types import Goal, Mission, Phase, Proposal, Source, State, Timer

TIMING = Timing(0.02, 0.06)
AGILE = {"period": 0.02, "max_speed": 4.5, "acceleration": 6, "braking": 7, "scan": {"height": 1}}
LEAN_IN, CUT, CLIMB = (GRAVITY_MPS2, 0.0, 2.5, 0.0), (0.0, 0.0, 0.0, 0.0), (20.0, 0.0, 0.0, 0.0)


class Hall(Room):
    def __init__(self, *things, **settings):
        super().__init__("uav", things, **{"rates": {}} | AGILE | settings)
        self.envelope = self.domain.envelope

    def readings(self, *pose, tilt=(0, 0), body_rates=(0, 0, 0), **changes):
        return super().readings(*pose, tilt=tilt, body_rates=body_rates, **changes)

    def flying(self, *pose, mission=None, **changes):
        situation = self.at(*pose, **changes).situation
        self.situation = situation._replace(setpoint=HOVER, mission=mission)
        return self

    def rated(self, action, timing=TIMING):
        return self.envelope.risk(self.situation, action, timing)

    def chosen(self, action, dodges=True):
        return self.envelope.safest(self.situation, action, TIMING, dodges=dodges)

    def recovery(self):
        return self.chosen(HOVER, dodges=False)[0]


def test_in_the_open_a_command_passes_as_it_is():
    assert Hall().flying(speed=2).chosen(LEAN_IN) == (LEAN_IN, 0)


def test_toward_a_wall_it_passes_then_is_blended_then_gives_way_to_the_recovery():
    assert Hall(wall(3.0)).flying(speed=3).chosen(LEAN_IN) == (LEAN_IN, 0)
    near = Hall(wall(2.0)).flying(speed=3)
    (action, risk), recovery = near.chosen(LEAN_IN), near.recovery()
    assert (risk, near.rated(action), recovery[2]) == (0, 0, pytest.approx(-2.5))
    assert action == pytest.approx(blend(recovery, LEAN_IN, 9 / 16))
    assert near.rated(blend(recovery, LEAN_IN, 13 / 16)) > 0.5
    late = Hall(wall(1.2)).flying(speed=3)
    action, risk = late.chosen(LEAN_IN)
    assert action == late.recovery()
    assert risk > 0.5


def test_the_blend_is_found_to_a_sixteenth():
    action, _ = Hall(wall(1.955)).flying(speed=3).chosen(LEAN_IN)
    assert action[2] == pytest.approx(-2.5 + 5 * 7 / 16)


def test_where_the_recovery_does_harm_only_a_harmless_command_passes():
    higher, lower = (Hall().flying(z=z, velocity=(0, 0, -1.5, 0)) for z in (0.752, 0.7))
    assert higher.chosen(HOVER, dodges=False)[1] > 0.5
    assert higher.chosen(CLIMB) == (CLIMB, 0)
    action, risk = lower.chosen(CLIMB)
    assert action == lower.recovery()
    assert 0.5 < lower.rated(CLIMB) < risk


def test_too_late_to_stop_it_leans_past_the_declared_braking():
    far, late = (Hall(wall(x)).flying(speed=4, tilt=(0, -0.56)) for x in (6.0, 1.2))
    assert abs(far.recovery()[2]) < 0.3
    assert late.recovery()[2] < -0.6


def test_the_commands_in_flight_count_and_a_hold_among_them_brakes():
    hall = Hall(wall(2.6)).flying(speed=3)
    assert hall.rated(HOVER, Timing(0.15, 0.06, ((0.0, HOLD),))) == 0
    assert hall.rated(HOVER, Timing(0.15, 0.06, ((0.0, LEAN_IN),))) > 0.5


def test_a_command_is_judged_for_three_periods_at_most():
    hall = Hall(wall(2.0)).flying(speed=3)
    brief, late, lost = (hall.rated(LEAN_IN, Timing(0.02, each)) for each in (0.02, 0.06, 1.0))
    assert brief < late == lost


@pytest.mark.parametrize(
    ("action", "changes"),
    [
        (CUT, {"z": 0.5, "velocity": (0, 0, -0.3, 0)}),
        (CLIMB, {"z": 2.8, "velocity": (0, 0, 0.3, 0)}),
        (CLIMB, {"vertical": (1.26, 0.22)}),
        (LEAN_IN, {"tilt": (0, 0.95), "body_rates": (0, 1, 0), "speed": -2}),
        (LEAN_IN, {"speed": 4.45, "tilt": (0, 0.15)}),
        (LEAN_IN, {"speed": 1, "mission": Mission(max_speed_mps=1)}),
        (CLIMB, {"mission": Mission(max_height_m=1.25)}),
        (CUT, {"mission": Mission(min_height_m=1.15)}),
        (LEAN_IN, {"speed": 1, "scan": np.full(72, math.nan)}),
    ],
)
def test_floor_ceiling_limits_and_the_unseen_each_refuse_a_command(action, changes):
    assert Hall().flying().rated(action) == 0
    assert Hall().flying(**changes).chosen(action)[0] != action


def test_a_landing_may_touch_the_ground_but_only_gently():
    def sinking(speed_mps):
        landing = {"goal": (0, 0, 0), "mission": Mission(min_height_m=1.0)}
        return Hall().flying(z=0.05, velocity=(0, 0, -speed_mps, 0), **landing).rated(HOVER)

    assert sinking(0.3) == 0
    assert sinking(0.9) > 0.5


def test_the_recovery_goes_by_the_measured_thrust_and_wind():
    hall = Hall().flying().reading(measured=np.array([0.02, 7, 0.8, 1.0, 0, GRAVITY_MPS2 / 0.8]))
    thrust, _, pitch_rate, _ = hall.recovery()
    assert thrust == pytest.approx(GRAVITY_MPS2 / 0.8, rel=0.03)
    assert pitch_rate < -0.5


def test_a_push_against_the_motion_is_not_counted_on():
    def rated(push_mps2):
        measured = np.array([0.02, 7, 1, push_mps2, 0, GRAVITY_MPS2])
        return Hall(wall(1.8)).flying(speed=3).reading(measured=measured).rated(HOVER)

    assert 0.5 < rated(0) == rated(-3) < rated(0.5)


def test_it_may_rest_at_the_top_of_a_missions_band():
    assert Hall().flying(mission=Mission(max_height_m=1.3)).recovery() == pytest.approx(HOVER)


def test_at_rest_it_leaves_a_margin_and_returns_to_its_place_and_band():
    assert Hall(pole(0.55, 0)).flying().recovery()[2] < -0.1
    assert Hall().flying().flying(0, 0.15).recovery()[1] > 0.05
    assert Hall().flying(z=0.38).recovery()[0] > GRAVITY_MPS2 + 0.3
    assert Hall().flying(z=0.0).recovery()[0] < 1


def test_it_sidesteps_a_walker_unless_it_rests():
    hall = Hall().flying().among(mover(2.0, 0.2, vx=-1.0))
    action, risk = hall.chosen(HOVER)
    assert 0 < risk < 0.5
    assert max(map(abs, action[1:3])) > 1
    assert hall.recovery() == pytest.approx(HOVER)


@pytest.mark.parametrize("way", [1, 1j, -1, -1j])
def test_a_sidestep_is_level_and_aims_at_two_metres_a_second(way):
    place = -(2.0 + 0.2j) * way
    hall = Hall(rates={"rate_lag": 0.2}).flying()  # so sluggish that no limit hides the aim
    hall.among(mover(place.real, place.imag, way.real, way.imag))
    aim, flight = (2.0 * way.real, 2.0 * way.imag, 0.0, 0.0), flight_in(hall.situation.readings)
    assert hall.chosen(HOVER)[0] == pytest.approx(track(hall.envelope.quad, flight, aim))


def test_what_does_no_worse_than_the_recovery_passes():
    hall = Hall().flying().among(mover(2.0, 0.2, vx=-1.0))
    away, risk = hall.chosen(HOVER)
    assert hall.chosen(away) == (away, risk)


def test_harm_from_what_stands_still_outweighs_any_from_movers():
    assert Harm(GRAZE_M2, 0).risk == Harm(0, 5e-4).risk == 0
    assert (Harm(0, 1).risk, Harm(1, 0).risk) == (0.25, 0.75)
    assert Harm(0, 1e6).risk < Harm(GRAZE_M2 * 1.01, 0).risk


def test_the_alternatives_lead_to_the_recovery():
    hall = Hall().flying()
    leaning_in = hall.situation._replace(setpoint=LEAN_IN)
    half, recovery = hall.envelope.alternatives(leaning_in, LEAN_IN)
    assert [half[2], *recovery] == pytest.approx([1.25, *HOVER])


def test_the_backup_is_the_recovery_with_a_state_and_the_hold_without():
    hall = Hall()
    gate = new_gate(hall.domain, proposal_timeout=0.015)
    command = tick(gate, hall.readings(tilt=(0.5, 0)), (math.nan,) * 4)
    assert (command.reason, command.setpoint[1]) == ("invalid_proposal", pytest.approx(-2.5))
    command = gate.handle(Timer(), at(1))
    assert (command.reason, command.setpoint) == ("state_timeout", HOLD)


@pytest.mark.parametrize("sign", [1, -1])
def test_after_stepping_in_it_hands_back_in_small_steps(sign):
    hall = Hall()
    gate, wanted = new_gate(hall.domain), (GRAVITY_MPS2, 0.0, sign * 1.2, 0.0)
    tick(gate, hall.readings(), ())
    commands = [tick(gate, hall.readings(i * 1e-3), wanted, i * 0.02) for i in (1, 2, 3)]
    assert [sign * each.setpoint[2] for each in commands] == pytest.approx([0.5, 1.0, 1.2])
    assert [each.reason for each in commands] == ["limited", "limited", "passed"]


@pytest.mark.parametrize(("thrust", "sent"), [(45.0, 20.0), (-3.0, 0.0)])
def test_a_thrust_out_of_range_is_clipped_and_named(thrust, sent):
    hall = Hall()
    command = tick(new_gate(hall.domain), hall.readings(), (thrust, 0.0, 0.0, 0.0))
    assert (command.setpoint[0], command.reason) == (sent, "limited")
    assert command.notice == f"a thrust of {thrust:g} is outside 0 to 20, and is clipped"


def test_a_policys_rounding_is_not_out_of_range():
    said = [Hall().envelope.out_of_range((each, 0, 0, 0)) for each in (-1e-4, 20.0001, -1.1e-4)]
    assert said == ["", "", "a thrust of -0.00011 is outside 0 to 20, and is clipped"]


@pytest.mark.parametrize(("wall_m", "reason"), [(8.0, "passed"), (0.8, "nothing_safe")])
def test_a_rest_is_flown_by_the_recovery_and_is_no_override(wall_m, reason):
    hall = Hall(wall(wall_m))
    gate = new_gate(hall.domain)
    gate.handle(State(0, 0, hall.readings(speed=2)), 0)
    command = gate.handle(Proposal(0, 0, HOVER, Source.MANOEUVRE, Phase.NORMAL, 0.0), 0)
    assert (command.reason, command.source) == (reason, "manoeuvre")
    assert command.setpoint[2] == pytest.approx(-2.5)


def test_a_rest_starts_the_count_toward_being_held_again():
    hall = Hall()
    gate = new_gate(replace(hall.domain, hindrance=lambda *_: "it is held"))
    gate.handle(Goal(0, (5.0, 0.0, 1.2)), 0)
    notices = []
    for i, source in enumerate([Source.POLICY, Source.MANOEUVRE, *[Source.POLICY] * 3]):
        now_ns = at(1.5 * i)
        gate.handle(State(0, now_ns, hall.readings(i * 1e-3)), now_ns)
        notices.append(gate.handle(replace(proposal(HOVER, now_ns), source=source), now_ns).notice)
    assert notices == ["", "", "", "", "it is held"]


@pytest.mark.parametrize(
    ("rates", "fault"), [(None, "should have 3 values"), (np.full(3, math.nan), "is not finite")]
)
def test_without_sound_body_rates_the_autopilot_holds(rates, fault):
    hall = Hall()
    readings = {**hall.readings(), "body_rates": rates}
    state = State(0, 0, {name: each for name, each in readings.items() if each is not None})
    command = new_gate(hall.domain).handle(state, 0)
    assert command.setpoint == HOLD
    assert f"body_rates {fault}" in command.detail
